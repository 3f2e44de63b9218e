import hashlib
import os
import subprocess
import tempfile

import pytest

from previewer.cli import checkout as local
from previewer.common.errors import Invalid, NoRoom, TooLarge, Unavailable
from previewer.common.protocol import GIB
from previewer.server.source.git import Remote
from previewer.server.source.mirror import GitMirror, GitMirrors
from tests.support.cli import Checkout
from tests.support.github import FullGitHub
from tests.support.records import PROCESS

MAIN = "refs/heads/main"


@pytest.fixture
def github(tmp_path):
    with FullGitHub(tmp_path / "github") as github:
        yield github


@pytest.fixture
def repo(github):
    return github.create_repository("acme/shop", {"previewer.toml": PROCESS, "big": "x" * 5000})


@pytest.fixture
def mirror(tmp_path):
    return GitMirrors(tmp_path / "git", GIB)["origin"]


def fetch_main(mirror, github, repo):
    mirror.fetch(Remote(repo.clone_url, github.token), "main")
    return mirror.default_sha()


def objects_in_pack(mirror, sha, known):
    with tempfile.TemporaryFile() as pack:
        mirror.pack(sha, known, pack)
        pack.seek(8)
        return int.from_bytes(pack.read(4))


def test_the_token_is_kept_nowhere(github, repo, mirror, tmp_path):
    sha = fetch_main(mirror, github, repo)
    assert mirror.project(sha).main_process == "web"
    stored = b"".join(p.read_bytes() for p in (tmp_path / "git").rglob("*") if p.is_file())
    assert github.token.encode() not in stored and b"Authorization" not in stored


def test_a_refused_token_is_a_passing_fault_that_does_not_repeat_it(repo, mirror):
    with pytest.raises(Unavailable) as error:
        mirror.fetch(Remote(repo.clone_url, "ghp_expired"), "main")
    assert "ghp_expired" not in str(error.value)


def test_only_http_is_fetched(repo, mirror):
    with pytest.raises(Unavailable, match="not allowed"):
        mirror.fetch(Remote(str(repo.bare.path), ""), "main")


def test_a_pack_holds_only_what_changed_even_after_a_force_push(github, repo, mirror):
    old = repo.push("topic", {"a": "1"})
    pull = repo.open_pull_request("topic")
    mirror.fetch(Remote(repo.clone_url, github.token), "main", pull.number)
    new = pull.push({"b": "2"}, force=True)
    mirror.fetch(Remote(repo.clone_url, github.token), "main", pull.number)
    assert objects_in_pack(mirror, new, old) == 3
    assert objects_in_pack(mirror, new, "f" * 40) == objects_in_pack(mirror, new, None) == 5


def test_a_commit_that_was_asked_about_before_it_came_has_its_project(github, repo, mirror):
    fetch_main(mirror, github, repo)
    later = repo.push("main", {"a": "1"})
    assert mirror.project(later) is None
    fetch_main(mirror, github, repo)
    assert mirror.project(later).main_process == "web"


def test_a_submodules_mirror_is_kept_while_deploys_use_its_commit(github, repo, tmp_path):
    mirrors, remote = GitMirrors(tmp_path / "git", GIB), Remote(repo.clone_url, github.token)
    sha = repo.push("main", {"a": "1"})
    for origin in ("used", "unused"):
        mirrors[origin].fetch_commit(remote, sha, GIB)
        os.utime(tmp_path / "git" / f"{origin}.git", (0, 0))
    mirrors["used"].fetch_commit(remote, sha, GIB)
    mirrors.collect(lambda origin: False)
    assert (mirrors["used"].has(sha), mirrors["unused"].exists()) == (True, False)


def test_a_commit_over_the_size_limit_is_refused(github, repo, mirror):
    sha = fetch_main(mirror, github, repo)
    assert set(mirror.files(sha, 10_000)) == {"previewer.toml", "big"}
    with pytest.raises(TooLarge, match=r"limits\.source"):
        mirror.files(sha, 1000)


def test_a_tree_that_unfolds_into_billions_of_files_is_refused(github, repo, mirror):
    entry = f"100644 blob {repo.bare.git('hash-object', '-w', '--stdin')}"
    for _ in range(10):
        listing = "".join(f"{entry}\t{'d' * 200}{n}\n" for n in range(10))
        tree = repo.bare.git("mktree", stdin=listing.encode())
        entry = f"040000 tree {tree}"
    who = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    repo.bare.git("update-ref", MAIN, repo.bare.git(*who, "commit-tree", "-m", "deep", tree))
    with pytest.raises(TooLarge):
        mirror.files(fetch_main(mirror, github, repo), 10**9)


def test_an_upload_that_is_no_pack_is_refused(mirror):
    with tempfile.TemporaryFile() as pack, pytest.raises(Invalid):
        pack.write(b"not a pack")
        mirror.receive(pack, [])


def test_a_huge_fork_is_refused_before_it_is_all_on_disk(github, repo, mirror, tmp_path):
    fetch_main(mirror, github, repo)
    repo.bare.commit("refs/pull/1/head", repo.bare.resolve(MAIN), {"huge": os.urandom(2**21)}, "x")
    with pytest.raises(TooLarge, match="1MiB"):
        mirror.fetch_fork(Remote(repo.clone_url, github.token), 1, 2**20)
    assert sum(path.stat().st_size for path in (tmp_path / "git").rglob("*")) < 2**19


def test_a_hostile_tree_touches_nothing_on_the_host(github, repo, mirror, tmp_path):
    def blob(text):
        return repo.bare.git("hash-object", "-w", "--stdin", stdin=text.encode())

    (outside := tmp_path / "outside").write_text(PROCESS)
    modules = f'[submodule "m"]\npath = m\nurl = ext::sh -c "touch% {tmp_path}/ran"\n'
    inner = repo.bare.git("mktree", stdin=f"100644 blob {blob('x')}\tescaped\n".encode())
    listing = (
        f"120000 blob {blob(str(outside))}\tpreviewer.toml\n040000 tree {inner}\t..\n"
        f"100644 blob {blob(modules)}\t.gitmodules\n160000 commit {'1' * 40}\tm\n"
    )
    who = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    tree = repo.bare.git("mktree", stdin=listing.encode())
    sha = repo.bare.git(*who, "commit-tree", "-m", "hostile", tree)
    repo.bare.git("update-ref", "refs/pull/1/head", sha)

    mirror.fetch_fork(Remote(repo.clone_url, github.token), 1, 2**20)

    assert "../escaped" in mirror.files(sha, 2**20) and objects_in_pack(mirror, sha, None)
    with pytest.raises(Invalid, match="symbolic link"):
        mirror.project(sha)
    assert not [path for name in ("escaped", "ran") for path in tmp_path.rglob(name)]


def test_a_broken_file_on_the_default_branch_leaves_the_last_policy_in_force(github, repo, mirror):
    strict = repo.push("main", {"previewer.toml": f'{PROCESS}[preview]\nforks = "never"'})
    assert fetch_main(mirror, github, repo) == strict
    repo.push("main", {"previewer.toml": "typo"})
    assert fetch_main(mirror, github, repo) == strict


LIMIT = 2**20


@pytest.fixture
def small(tmp_path):
    return GitMirrors(tmp_path / "git", LIMIT)["origin"]


def fetch_pull(mirror, github, repo, size):
    branch = f"branch{len(repo.pulls)}"
    repo.push(branch, {"noise": os.urandom(size)})
    pull = repo.open_pull_request(branch)
    mirror.fetch(Remote(repo.clone_url, github.token), "main", pull.number)
    return pull.head_sha


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_a_mirror_refuses_forks_at_half_its_limit_and_everyone_at_the_limit(github, repo, small):
    remote = Remote(repo.clone_url, github.token)
    fetch_pull(small, github, repo, LIMIT * 2 // 5)
    small.fetch_fork(remote, 1, LIMIT)
    fetch_pull(small, github, repo, LIMIT // 5)
    with pytest.raises(NoRoom, match=r"reached 512 ?KiB.*limits\.mirror"):
        small.fetch_fork(remote, 1, LIMIT)
    assert small.has(fetch_pull(small, github, repo, LIMIT // 2))
    with pytest.raises(NoRoom, match=r"reached 1 ?MiB.*limits\.mirror"):
        fetch_pull(small, github, repo, 1)


def test_pruning_keeps_the_named_commits_and_frees_the_rest(github, repo, small, tmp_path):
    first, second, unneeded = (fetch_pull(small, github, repo, LIMIT * n // 10) for n in (3, 1, 7))
    age(tmp_path / "git")
    small.prune([first, second, "0" * 40])
    assert [small.has(sha) for sha in (first, second, unneeded)] == [True, True, False]
    assert len(small.read(f"{first}:noise", LIMIT)) == LIMIT * 3 // 10
    assert size_of(tmp_path / "git") < LIMIT // 2

    age(tmp_path / "git")
    small.prune([second])
    assert [small.has(sha) for sha in (first, second)] == [False, True]
    assert small.default_project().main_process == "web"
    assert small.has(fetch_pull(small, github, repo, 1))


def test_pruning_keeps_a_branchs_named_commit_and_frees_a_deleted_branchs(
    github, repo, small, tmp_path
):
    remote = Remote(repo.clone_url, github.token)
    gone, kept = (repo.push(name, {"a": name}) for name in ("a", "staging"))
    assert small.branches(remote).items() > {("a", gone), ("staging", kept)}
    assert not small.exists()
    assert [small.fetch_branch(remote, name) for name in ("a", "staging")] == [gone, kept]
    repo.delete_branch("a")
    assert repo.push("a/b", {"a": "b"}) == small.fetch_branch(remote, "a/b")
    fetch_pull(small, github, repo, LIMIT // 3)
    age(tmp_path / "git")
    small.prune([kept])
    assert [small.has(sha) for sha in (gone, kept)] == [False, True]


def test_pruning_spares_what_has_just_been_fetched(github, repo, small):
    sha = fetch_pull(small, github, repo, LIMIT // 2)
    small.prune([])
    assert small.has(sha)


def test_a_mirror_with_room_is_not_pruned(github, repo, small, tmp_path):
    sha = fetch_pull(small, github, repo, LIMIT // 10)
    age(tmp_path / "git")
    small.prune([])
    assert small.has(sha)


def test_pruning_deletes_the_old_large_files_that_no_kept_commit_names(
    github, repo, small, tmp_path
):
    remote = Remote(repo.clone_url, github.token)

    def fetch_large(branch):
        """Its one large file holds the branch's name."""
        tracked = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
        sha = repo.push(branch, tracked | {"a.bin": repo.pointer(branch.encode())})
        pull = None if branch == "main" else repo.open_pull_request(branch).number
        small.fetch(remote, "main", pull)
        small.fetch_large_files(remote, sha, LIMIT)
        return sha

    def is_stored(branch):
        return small.large_file(hashlib.sha256(branch.encode()).hexdigest()).exists()

    fetch_pull(small, github, repo, LIMIT // 3)
    _, kept, _ = map(fetch_large, ("main", "kept", "unneeded"))
    age(tmp_path / "git")
    fetch_large("fresh")
    small.prune([kept])
    branches = ("main", "kept", "unneeded", "fresh")
    assert list(filter(is_stored, branches)) == ["main", "kept", "fresh"]


@pytest.mark.parametrize("target", ["../outside.toml", "/etc/passwd", "absent", "previewer.toml"])
def test_a_linked_file_is_followed_only_inside_the_commit(tmp_path, target):
    checkout = Checkout(tmp_path / "linked")
    mirror, link = GitMirror(checkout.path / ".git", GIB), checkout.path / "previewer.toml"
    link.symlink_to("ci/preview.toml")
    assert mirror.project(checkout.commit({"ci/preview.toml": PROCESS})).main_process == "web"
    link.unlink()
    link.symlink_to(target)
    with pytest.raises(Invalid, match="symbolic link"):
        mirror.project(checkout.commit({}))


def test_a_sha_256_repository_is_named_as_the_cause(tmp_path):
    subprocess.run(["git", "init", "--quiet", "--object-format=sha256", tmp_path], check=True)
    with pytest.raises(Invalid, match="SHA-256"):
        local.Checkout(Checkout(tmp_path).path)
