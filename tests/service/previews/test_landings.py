import shutil

import pytest

from previewer.previews.landings import Landings
from previewer.protocol import GIB
from previewer.source.mirror import Mirrors
from tests.support import records


@pytest.fixture
def mirrors(tmp_path):
    return Mirrors(tmp_path / "git", GIB)


def unreleased(mirrors, path):
    sha = mirrors["o"].add_empty(f'{records.PROCESS}\n[preview]\nopen = "{path}"\n')
    return records.preview(origin="o", sha=sha)


def test_a_long_list_reads_each_commit_once(store, mirrors, tmp_path):
    paths, landings = [f"/page-{number}" for number in range(40)], Landings(store, mirrors)
    previews = [unreleased(mirrors, path) for path in paths]
    assert [landings.path(each) for each in previews] == paths
    shutil.rmtree(tmp_path / "git")
    assert [landings.path(each) for each in previews] == paths


def test_a_commit_that_was_missing_is_read_once_it_has_come(store, mirrors, tmp_path):
    preview, landings = unreleased(Mirrors(tmp_path / "other", GIB), "/a"), Landings(store, mirrors)
    unreleased(mirrors, "/another")
    assert landings.path(preview) == "/"
    unreleased(mirrors, "/a")
    assert landings.path(preview) == "/a"
