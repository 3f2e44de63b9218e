"""The job on each code host, as a server with no node does it, by webhooks and by polling."""

import pytest

from previewer.admin.demo.github_state import MAINTAINER
from tests.support.cli import NOTES_TOML
from tests.support.gitea import running_gitea_world
from tests.support.world import running_world

pytestmark = pytest.mark.long

PROJECT = {"previewer.toml": NOTES_TOML}


@pytest.fixture(scope="module", params=["github", "gitea", "gitea, polled"])
def world(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    # With no sweep in a test's time, only a webhook or a poll can have had an effect.
    settings = {"node.socket": str(folder / "none"), "sweep_interval": "1h"}
    settings |= {"node.allow_emulated_forks": True}
    if request.param == "gitea, polled":
        names = [f"acme/{each}" for each in ("filters", "commands", "forks", "renamed")]
        settings |= {"gitea.webhook_secret": None, "gitea.repositories": names}
        settings |= {"gitea.poll_interval": "1s", "gitea.post_local_links": True}
        # It is the sweep that finds a repository which was made after the start.
        settings |= {"sweep_interval": "1s"}
    running = running_world if request.param == "github" else running_gitea_world
    with running(folder, settings) as world:
        yield world


def answer(world, pull, text, user=MAINTAINER):
    said = pull.say(text, user)
    final = {"rocket", "-1"}
    return world.wait_for("the answer", lambda: final & set(pull.reactions(said)), 60).pop()


def test_drafts_labels_and_paths_filter_and_closing_is_followed(world):
    rules = '[preview]\nlabel = "preview"\ndrafts = false\npaths = ["src/**"]\n'
    repo = world.host.create_repository("acme/filters", {"previewer.toml": NOTES_TOML + rules})
    pull = world.open({"README": "1"}, repo, draft=True)
    pull.label("Preview")
    world.comment(pull, "Drafts get no preview")
    pull.set_draft(False)
    world.comment(pull, "changes none of the files")
    sha = pull.push({"src/a": "1"})
    assert "filters-pr-1.localhost" in world.link(pull)
    world.wait_for("the status", lambda: repo.outcome(sha) == "pending", 60)
    pull.unlabel("Preview")
    world.comment(pull, "Only pull requests with the label")
    pull.close()
    world.wait_for("the close", lambda: world.preview(pull)["closed_at"], 60)
    assert len(pull.comments) == 1


def test_a_command_takes_write_permission_as_it_is_now(world):
    pull = world.open({"a": "1"}, repo := world.host.create_repository("acme/commands", PROJECT))
    world.link(pull)
    assert answer(world, pull, "/preview keep", "colleague") == "-1"
    repo.grant("colleague", "write")
    assert answer(world, pull, "Thanks.\r\n/Preview keep\r\n", "colleague") == "rocket"
    repo.grant("colleague", None)
    assert answer(world, pull, "/preview destroy", "colleague") == "-1"
    assert world.preview(pull)["kept"]
    pull.say("/preview halp")
    assert "Did you mean" in world.wait_for("the reply", lambda: pull.replies, 60)[0]


def test_each_commit_of_a_fork_needs_an_approval(world):
    repo = world.host.create_repository("acme/forks", PROJECT)
    fork = repo.open_fork_pull_request({"a": "1"})
    world.comment(fork, approval := f"/preview deploy {(first := fork.head_sha)}")
    assert answer(world, fork, approval, "stranger") == "-1"
    assert world.preview(fork)["wanted_sha"] is None
    assert answer(world, fork, approval) == "rocket"
    assert world.until(fork, wanted_sha=first)["isolated"]
    second = fork.push({"a": "2"})
    world.comment(fork, f"/preview deploy {second}")
    assert world.preview(fork)["wanted_sha"] == first


def test_a_renamed_repository_keeps_its_preview(world):
    pull = world.open({"a": "1"}, world.host.create_repository("acme/renamed", PROJECT))
    link = world.link(pull)
    pull.repo.rename("acme/another")
    world.until(pull, wanted_sha=pull.push({"a": "2"}), name="renamed-pr-1")
    assert answer(world, pull, "/preview keep") == "rocket" and link in pull.comment
