import pytest

from tests.support.pools import empty, mounted_pool


@pytest.fixture(scope="module")
def pools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pools")
    with mounted_pool(folder / "one") as one, mounted_pool(folder / "other") as other:
        yield one, other


@pytest.fixture
def pool(pools):
    empty(pools[0])
    return pools[0]


@pytest.fixture
def other(pools):
    empty(pools[1])
    return pools[1]
