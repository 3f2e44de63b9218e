"""What the server relies on from every code host: GitHub's stand-in, and a real Gitea."""

import itertools
from types import SimpleNamespace

import pytest

from previewer.common.config.settings import Limits, Settings
from previewer.common.errors import NotFound, Unauthorized, Unavailable
from previewer.server.forges.drivers import connect_forge
from previewer.server.forges.git import git_credentials
from previewer.server.forges.writer import Check
from previewer.server.model import Posted
from previewer.server.runloop.deadline import DeployFailed
from previewer.server.source.commit import read_commit
from previewer.server.source.git import Remote
from previewer.server.source.mirror import GitMirrors
from previewer.server.source.submodules import Fetcher
from tests.support.gitea import FullGitea
from tests.support.github import FullGitHub
from tests.support.node import wait_for
from tests.support.records import PROCESS

_numbers = itertools.count()


@pytest.fixture(scope="module", params=["github", "gitea"])
def site(request, tmp_path_factory):
    folder, is_gitea = tmp_path_factory.mktemp("host"), request.param == "gitea"
    # Pages of two, and a Gitea under a path.
    host = (
        FullGitea(folder, "/git", api={"MAX_RESPONSE_ITEMS": "2"})
        if is_gitea
        else FullGitHub(folder)
    )
    host.page_size = 2

    def connect(**changes):
        return connect_forge(Settings(**{request.param: host.config() | changes}))

    with host:
        bot = "renovate" if is_gitea else "renovate[bot]"
        yield SimpleNamespace(
            host=host, connect=connect, bot=bot, url="url" if is_gitea else "api_url"
        )


@pytest.fixture
def forge(site):
    return site.connect()


@pytest.fixture
def reader(forge):
    return forge.reader


@pytest.fixture
def create(site):
    return lambda files: site.host.create_repository(f"acme/shop{next(_numbers)}", files)


@pytest.fixture
def repo(create):
    return create({"previewer.toml": PROCESS, "docs/old": "A shop\n" * 20})


@pytest.fixture
def repository(reader, repo):
    return reader.repository(repo.full_name)


def test_a_pull_request_is_shown_as_it_is_now(reader, repo, repository):
    repo.push("topic", {"a": "1"})
    pull = repo.open_pull_request("topic", labels=["Preview"], draft=True)
    live = reader.pull_request(repository, pull.number)
    assert (live.open, live.draft, live.labels) == (True, True, {"Preview"})
    assert (live.provenance, live.branch, live.base_branch) == ("team", "topic", "main")
    assert (live.head_sha, live.repository.id) == (pull.head_sha, repository.id)

    pull.set_draft(False)
    pull.unlabel("Preview")
    sha = pull.push({"a": "2"}, force=True)
    wait_for("the push", lambda: reader.pull_request(repository, pull.number).head_sha == sha)
    (live,) = reader.open_pull_requests(repository)
    assert (live.head_sha, live.draft, live.labels) == (sha, False, set())
    pull.close()
    assert not reader.pull_request(repository, pull.number).open
    assert reader.open_pull_requests(repository) == []
    with pytest.raises(NotFound):
        reader.pull_request(repository, 99)


def test_lists_are_whole_and_say_whose_code_each_pull_request_has(site, reader, repo, repository):
    moved = {"docs/old": None, "docs/new": "A shop\n" * 20, "b": "1", "c": "1", "d": "1"}
    repo.push("own", moved)
    repo.push("update", {"a": "1"})
    own = repo.open_pull_request("own")
    repo.grant(site.bot, "write")
    repo.open_pull_request("update", author=site.bot)
    repo.open_fork_pull_request({"a": "2"})
    listed = reader.open_pull_requests(repository)
    assert [(each.provenance, each.bot) for each in listed] == [
        ("team", False),
        ("bot", True),
        ("fork", False),
    ]
    assert sorted(reader.changed_files(repository, own.number)) == sorted(moved)


def test_a_forks_head_can_be_read_and_fetched_as_soon_as_it_is_shown(
    reader, repo, repository, tmp_path
):
    pull = repo.open_fork_pull_request({"theirs": "1"})
    mirror = GitMirrors(tmp_path, 2**30)["shop"]
    pushed = pull.push({"theirs": "2"})

    def look():
        sha = reader.pull_request(repository, pull.number).head_sha
        assert reader.has_file(repository, sha, "theirs")
        return sha == pushed

    wait_for("the push", look)
    remote = Remote(repository.clone_url, reader.git_token(repository))
    mirror.fetch_fork(remote, pull.number, 2**20)
    assert mirror.has(pushed)
    assert not any(reader.has_file(repository, "main", each) for each in ("theirs", "docs"))


def test_permissions_and_visibility_are_asked_live(reader, repo, repository):
    def levels():
        return [reader.permission(repository, each) for each in ("colleague", "reader", "stranger")]

    repo.grant("colleague", "write")
    repo.grant("reader", "read")
    assert levels() == ["write", "read", "read"] and reader.can_write(repository, "maintainer")
    assert (repository.private, repository.surely_private) == (False, False)
    repo.set_private(True)
    assert levels() == ["write", "read", "none"]
    repo.grant("colleague", None)
    assert levels() == ["none", "read", "none"] and not reader.can_write(repository, "nobody")
    again = reader.reread(repository)
    assert (again.private, again.surely_private) == (True, True)
    repo.set_private(False)
    assert reader.permission(again, "stranger") == "none"


def test_only_our_own_comment_is_found_by_its_marker(forge, repo, repository):
    repo.push("topic", {"a": "1"})
    pull, writer = repo.open_pull_request("topic"), forge.writer(repository)
    theirs = [pull.say("<!-- mark --> forged", "stranger") for _ in range(3)]
    assert writer.find_comment(pull.number, "<!-- mark -->") is None
    id = writer.create_comment(pull.number, "<!-- mark -->\nOne ✓")
    writer.edit_comment(id, body := "<!-- mark -->\nTwo ✓ " + "x" * 60_000)
    found = writer.find_comment(pull.number, "<!-- mark -->")
    assert (found.id, found.body, found.author) == (id, body, forge.reader.identity())
    assert [each.author for each in forge.reader.comments(repository, 1)[:3]] == ["stranger"] * 3
    for reaction in ("eyes", "eyes", "rocket", "confused", "-1"):
        writer.react(theirs[0]["id"], reaction)
    assert set(pull.reactions(theirs[0])) == {"eyes", "rocket", "confused", "-1"}
    with pytest.raises(NotFound):
        writer.edit_comment(10**6, "Gone")


def test_a_commit_shows_the_last_status_of_each_name(forge, repo, repository):
    sha, writer = repo.push("topic", {"a": "1"}), forge.writer(repository)
    writer.set_status(sha, "other", Check("failure", "x" * 300))
    shown = []
    for conclusion in (None, "failure", "action_required", "skipped"):
        writer.set_check(Posted(sha=sha), Check(conclusion, "Title", url="http://a.localhost/"))
        shown.append(repo.outcome(sha))
    assert shown == ["pending", "failure", "pending", "success"]
    assert repo.outcome(sha, "other") == "failure"


def test_a_renamed_repository_is_followed_and_its_old_name_grants_nothing(
    site, forge, reader, repo, repository
):
    repo.push("topic", {"a": "1"})
    pull, old = repo.open_pull_request("topic"), repo.full_name
    repo.rename(f"{old}-new")
    assert reader.reread(repository).full_name == f"{old}-new"
    assert reader.repository(old).id == repository.id
    forge.writer(repository).create_comment(pull.number, "Here")
    assert [each["body"] for each in pull.comments] == ["Here"]

    site.host.create_repository(old, {"a": "1"}).grant("stranger", "write")
    assert reader.repository(old).id != repository.id
    try:
        assert not reader.can_write(repository, "stranger")
    except NotFound as error:
        assert "different repository" in error.message


def test_private_submodules_and_large_files_are_fetched_for_trusted_code_only(
    site, repo, create, tmp_path
):
    reader = site.connect(submodules=["acme/*"]).reader
    library = create({"code": "1"})
    tracked = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
    sha = library.push("main", tracked | {"inner.bin": library.pointer(b"inner")})
    repo.push("main", tracked | {"outer.bin": repo.pointer(b"outer")})
    ssh = f"git@127.0.0.1:{library.full_name}.git"
    repo.link(
        "main", a=(library.clone_url, sha), b=(ssh, sha), c=(f"../../{library.full_name}", sha)
    )
    library.set_private(True)
    repo.set_private(True)
    repository, mirrors = reader.repository(repo.full_name), GitMirrors(tmp_path, 2**30)
    mirrors["shop"].fetch(Remote(repository.clone_url, reader.git_token(repository)), "main")

    def gather(trusted):
        commit = read_commit(
            mirrors["shop"], mirrors["shop"].default_sha(), Limits(), isolated=False
        )
        fetcher = Fetcher(mirrors, git_credentials(reader, repository, trusted), 100_000, print)
        return fetcher.complete(commit, mirrors["shop"])

    whole = gather(True)
    assert {"a/code", "b/code", "c/code"} <= whole.files.keys()
    stored = [each.mirror.large_file(oid) for each in whole.checkouts for oid in each.large_files]
    assert {path.read_bytes() for path in stored} == {b"inner", b"outer"}
    with pytest.raises(DeployFailed, match="submodule a cannot be fetched"):
        gather(False)


def test_a_served_repository_is_no_private_submodule_by_default(reader, repo):
    assert reader.submodule_token(repo.full_name) is None


def test_each_kind_of_failure_has_its_error(site, reader, repository):
    with pytest.raises(NotFound):
        reader.repository("acme/missing")
    with pytest.raises(Unauthorized):
        site.connect(token="wrong").reader.reread(repository)
    # A page that is not the API's says nothing of the repository.
    for elsewhere in ("http://127.0.0.1:1", f"{site.host.url}/{repository.full_name}.git/info"):
        with pytest.raises(Unavailable):
            site.connect(**{site.url: elsewhere}).reader.reread(repository)
