import shutil

import pytest

from previewer.config.settings import Settings
from tests.support.backups import quick_repository
from tests.support.pools import empty, mounted_pool


@pytest.fixture(scope="session")
def repository_to_copy(tmp_path_factory):
    return quick_repository(tmp_path_factory.mktemp("restic") / "repository")


@pytest.fixture
def folder(repository_to_copy, tmp_path):
    return shutil.copytree(repository_to_copy, tmp_path / "backup")


@pytest.fixture(scope="module")
def spare_pool(tmp_path_factory):
    with mounted_pool(tmp_path_factory.mktemp("spare") / "node") as pool:
        yield pool


@pytest.fixture
def new_pool(spare_pool):
    empty(spare_pool)
    return spare_pool


@pytest.fixture
def new(tmp_path, new_pool):
    """The settings of an empty host."""
    return Settings(state_dir=tmp_path / "new", node={"state_dir": new_pool.root.parent})
