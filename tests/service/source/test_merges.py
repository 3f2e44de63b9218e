"""Merging in a mirror, with the real git."""

import pytest

from previewer.admin.demo.git import BareRepository
from previewer.server.source.git import GitFailed
from previewer.server.source.mirror import GitMirror

LIMIT = 10**8


@pytest.fixture
def merge(tmp_path):
    """Return a function that merges two changes of the same files, and the mirror."""
    bare = BareRepository(tmp_path / "mirror.git")
    bare.git("symbolic-ref", "HEAD", "refs/heads/unborn")
    mirror = GitMirror(tmp_path / "mirror.git", LIMIT)

    def merge(common, ours, theirs):
        root = bare.commit("refs/root", None, common, "Root")
        sha = bare.commit("refs/ours", root, ours, "Ours")
        onto = bare.commit("refs/theirs", root, theirs, "Theirs")
        assert mirror.merge_base(sha, onto) == root
        assert mirror.merge(sha, onto, LIMIT) == mirror.merge(sha, onto, LIMIT)
        return mirror.merge(sha, onto, LIMIT)

    return merge, mirror


def test_a_clean_merge_is_a_commit_with_the_files_of_both(merge):
    merge, mirror = merge
    merged = merge({"a": "1"}, {"0002_a.py": "a"}, {"0002_b.py": "b"})
    assert set(mirror.files(merged.sha, LIMIT)) == {"a", "0002_a.py", "0002_b.py"}
    with pytest.raises(GitFailed):
        mirror.merge("1" * 40, merged.sha, LIMIT)


def test_conflicts_are_named_and_the_repository_chooses_no_driver(merge):
    common = {".gitattributes": "* merge=union", "café a": "1\n", "gone": "1"}
    merged = merge[0](common, {"café a": "2\n", "gone": None}, {"café a": "3\n", "gone": "2"})
    assert merged == (None, ("café a", "gone"))
