import pytest

from tests.support.world import running_world


def pytest_collection_modifyitems(items):
    for item in items:
        if "slow" in item.path.parts:
            item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture
def world(tmp_path_factory):
    with running_world(tmp_path_factory.mktemp("world"), {}) as world:
        yield world
