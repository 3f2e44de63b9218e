"""What the server reads and fetches of a repository. No node runs."""

import math
import os
import re
from contextlib import closing

import pytest

from previewer.admin.demo.github import NOT_FOUND
from previewer.server.model import Phase
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store
from tests.support import records
from tests.support.cli import NOTES, NOTES_TOML, Checkout
from tests.support.world import running_world

MIRROR = 2**20


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repositories")
    settings = {
        "node.socket": str(folder / "none"),
        "node.allow_emulated_forks": True,
        "limits.mirror": "1MiB",
        "sweep_interval": "1d",
    }
    with running_world(folder, settings, app=True) as world:
        yield world


@pytest.fixture
def world(shared):
    yield shared
    shared.github.recover()
    shared.settle()


@pytest.fixture
def store(world):
    with closing(Store(world.server.state_dir / "previewer.db")) as store:
        yield store


def previewed(world):
    pull = world.open({"a": "1"}, world.repository())
    world.wait_for("the check", lambda: pull.repo.outcome(pull.head_sha), 60)
    world.settle()
    return pull


def is_public(world, pull):
    """A visitor gets the waiting page, or is sent to log in."""
    url = world.preview(pull)["url"]
    status = world.server.request("GET", url, {"Accept": "text/html"}).status_code
    assert status in (302, 303, 503)
    return status == 503


def becomes(world, pull, *, public):
    """The gateway remembers a repository's rules for a second."""
    world.settle()
    world.wait_for(f"public to be {public}", lambda: is_public(world, pull) == public, 60)


def metric(world, name):
    token = {"Authorization": f"Bearer {world.server.environment['PREVIEWER_TOKEN']}"}
    metrics = world.server.request("GET", f"{world.server.url}/metrics", token).text
    return sum(map(float, re.findall(rf"^previewer_{name} (.+)", metrics, re.M)))


def unhandled(world):
    return metric(world, "unhandled_deliveries")


def handled_once(world, repo, announce):
    """A pass that fails is repeated before its delivery counts as handled."""
    retries = 'retries_total{.*"repository"}'
    before = metric(world, retries)
    world.github.requests.clear()
    announce()
    assert world.github.hook_log[-1][1] == 202
    world.wait_for("no delivery to wait", lambda: unhandled(world) == 0, 60)
    assert f"GET /repos/{repo.full_name}" in world.github.requests
    assert metric(world, retries) == before


def announce(repo, action):
    repo.announce("repository", {"action": action, "repository": repo.json()})


def announce_push(repo):
    repo.announce("push", {"ref": "refs/heads/main", "repository": repo.json()})


def fetched(world, pull):
    mirrors = GitMirrors(world.server.state_dir / "git", MIRROR)
    return mirrors[f"github-{pull.repo.id}"].has(pull.head_sha)


def test_an_empty_repository_is_handled_once_and_works_after_its_first_push(world):
    repo = world.repository()
    repo.bare.git("update-ref", "-d", "refs/heads/main")
    handled_once(world, repo, lambda: announce_push(repo))
    repo.push("main", {"previewer.toml": NOTES_TOML})
    pull = world.open({"a": "1"}, repo)
    world.until(pull, wanted_sha=pull.head_sha)


def test_a_deleted_repository_is_handled_once_and_its_previews_stay_but_close(world):
    pull = previewed(world)
    world.github.repos.remove(pull.repo)
    handled_once(world, pull.repo, lambda: announce(pull.repo, "deleted"))
    assert not is_public(world, pull)


def test_a_repository_withdrawn_from_the_app_is_handled_once(world):
    repo = (pull := previewed(world)).repo
    world.github.fail(rf"/repos/{repo.full_name}\b", NOT_FOUND, times=math.inf)
    payload = {"action": "removed", "repositories_removed": [repo.json()]}
    handled_once(world, repo, lambda: repo.announce("installation_repositories", payload))
    assert not is_public(world, pull)


@pytest.mark.parametrize("down", [False, True], ids=["github-up", "github-down"])
def test_a_push_from_before_a_repository_went_private_opens_nothing(world, store, down):
    repo = (pull := previewed(world)).repo
    repo.push("main", {})
    push = world.github.webhooks[-1]
    becomes(world, pull, public=True)
    repo.private = True
    announce(repo, "privatized")
    becomes(world, pull, public=False)

    # Seen at each question to GitHub, so before any answer could have set it right.
    seen = []
    world.github.on_request = lambda _: seen.append(store.repositories.get(str(repo.id)).private)
    world.github.fail(times=math.inf if down else 0)
    try:
        world.github.deliver(push)
        world.wait_for("a question to GitHub", lambda: seen, 60)
        assert not is_public(world, pull)
        world.github.recover()
        world.settle()
    finally:
        world.github.on_request = lambda _: None
    assert all(seen) and not is_public(world, pull)

    repo.private = False
    announce(repo, "publicized")
    becomes(world, pull, public=True)


def test_an_upload_cannot_take_over_a_copy_of_a_private_preview(world, store, tmp_path):
    repository = store.repositories.add(records.repository(private=True))
    fields = {"source": "copy", "origin": repository.origin, "phase": Phase.FAILED, "settled": True}
    copy = store.previews.add(records.preview(name="copy", **fields))
    refused = world.cli("up", Checkout(tmp_path / "app", NOTES).path, "--name", "copy", status=1)
    assert "its own access rules" in refused.stderr
    after = store.previews.get(copy.id)
    assert (after.origin, after.spec) == (copy.origin, copy.spec)
    assert not store.commands.count(owner_id=copy.id)


def test_a_fork_of_a_repository_that_wants_no_previews_is_not_fetched_or_answered(world):
    fork = world.repository({"README": "1"}).open_fork_pull_request({"a": "1"})
    fork.push({"a": "2"})
    world.settle()
    assert not (fetched(world, fork) or world.preview(fork) or fork.comments)


@pytest.mark.parametrize("files", [NOTES, {"README": "1"}], ids=["with-file", "without"])
def test_nothing_of_a_fork_is_fetched_before_its_approval(world, files):
    own = f'{NOTES_TOML}[preview]\nforks = "auto"\n'
    fork = world.repository(files).open_fork_pull_request({"previewer.toml": own})
    world.comment(fork, f"/preview deploy {fork.head_sha}")
    assert not fetched(world, fork)
    fork.say(f"/preview deploy {fork.head_sha}")
    world.until(fork, wanted_sha=fork.head_sha)
    assert fetched(world, fork)
    fork.push({"a": "2"})
    world.comment(fork, f"/preview deploy {fork.head_sha}")
    assert not fetched(world, fork)


def test_a_full_mirror_is_reported_to_forks_first(world):
    repo = world.repository({"previewer.toml": f'{NOTES_TOML}[preview]\nforks = "auto"\n'})

    def open_large(branch):
        pull = world.open({"noise": os.urandom(MIRROR * 3 // 5)}, repo, branch)
        world.until(pull, wanted_sha=pull.head_sha)

    open_large("first")
    fork = repo.open_fork_pull_request({"a": "1"})
    world.comment(fork, "limits.mirror")
    open_large("second")
    late = world.open({"a": "1"}, repo, "late")
    world.comment(late, "limits.mirror")
    assert not any(fetched(world, each) or world.preview(each) for each in (fork, late))


def test_a_repository_that_wants_no_previews_is_never_fetched(world):
    repo = world.repository({"README": ""})
    repo.push("main", {"README": "more"})
    repo.push("topic", {"a": "1"})
    repo.open_pull_request("topic")
    world.settle()
    assert not list(world.server.state_dir.glob(f"git/github-{repo.id}*"))
