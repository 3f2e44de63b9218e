"""Which commit of a fork the server wants built. No node runs, so none is."""

import pytest

from tests.support.cli import NOTES_TOML
from tests.support.world import running_world

FORK_LIMIT = 3


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("approval")
    settings = {
        "node.socket": str(folder / "none"),
        "node.allow_emulated_forks": True,
        "limits.fork_previews": FORK_LIMIT,
    }
    with running_world(folder, settings, app=True) as world:
        yield world


@pytest.fixture
def world(shared):
    yield shared
    for repo in shared.github.repos:
        for pull in [pull for pull in repo.pulls.values() if pull.open]:
            pull.close()
    shared.settle()


def policy(options):
    return {"previewer.toml": f"{NOTES_TOML}[preview]\n{options}\n"}


def waiting_fork(world, files=None, **fields):
    pull = world.repository().open_fork_pull_request(files or {"a": "1"}, **fields)
    world.comment(pull, f"/preview deploy {pull.head_sha}")
    return pull


def wanted(world, pull):
    world.settle()
    return world.preview(pull)["wanted_sha"]


@pytest.mark.parametrize("deleted", [False, True])
def test_a_fork_waits_even_if_its_own_file_says_auto(world, deleted):
    pull = waiting_fork(world, policy('forks = "auto"'), fork_deleted=deleted)
    preview = world.until(pull, state="waiting", isolated=True, unapproved_sha=pull.head_sha)
    assert preview["wanted_sha"] is None
    assert "approval" in world.server.request("GET", preview["url"]).text
    assert "approved" in world.cli("redeploy", preview["name"], status=1).stderr
    pull.close()
    world.wait_for("the close", lambda: world.preview(pull)["closed_at"], 60)


def test_only_a_writer_who_names_the_whole_head_approves(world):
    pull = waiting_fork(world)
    pull.say(f"/preview deploy {pull.head_sha}", user="stranger")
    for text in ("/preview deploy", f"/preview deploy {pull.head_sha[:12]}"):
        pull.say(text)
    world.wait_for("two refusals", lambda: len(pull.replies) == 2, 60)
    assert wanted(world, pull) is None
    pull.say(f"/preview deploy {pull.head_sha.upper()}")
    assert wanted(world, pull) == pull.head_sha


def test_a_push_that_races_an_approval_is_not_built(world):
    pull = waiting_fork(world)
    read = pull.head_sha
    with world.github.withholding_webhooks():
        pull.push({"a": "evil"})
    pull.say(f"/preview deploy {read}")
    (reply,) = world.wait_for("the refusal", lambda: pull.replies, 60)
    assert "not the head" in reply and pull.head_sha[:7] not in reply
    assert wanted(world, pull) is None


def test_the_button_approves_its_own_commit_and_a_new_push_needs_a_new_approval(world):
    pull = waiting_fork(world)
    world.wait_for("the check", lambda: pull.repo.outcome(pull.head_sha) == "action_required", 60)
    pull.press_button(user="stranger")
    assert wanted(world, pull) is None
    pull.press_button()
    assert (approved := wanted(world, pull)) == pull.head_sha
    pull.push({"a": "2"})
    world.comment(pull, f"/preview deploy {pull.head_sha}")
    assert wanted(world, pull) == approved

    name = world.preview(pull)["name"]
    assert "not the head" in world.cli("approve", name, approved, status=1).stderr
    world.server.api(f"/previews/{name}/approvals", "POST", {"sha": pull.head_sha})
    assert wanted(world, pull) == pull.head_sha


def test_forks_have_a_quota_of_their_own(world):
    repo = world.repository(policy('forks = "auto"'))
    forks = [repo.open_fork_pull_request({"a": str(n)}) for n in range(FORK_LIMIT)]
    assert [wanted(world, pull) for pull in forks] == [pull.head_sha for pull in forks]
    world.comment(repo.open_fork_pull_request({"a": "late"}), f"{FORK_LIMIT} previews of forks")
    own = world.open({"a": "1"}, repo)
    assert wanted(world, own) == own.head_sha


def test_a_repository_can_refuse_forks_and_bots(world):
    repo = world.repository(policy('forks = "never"\nbots = "never"'))
    fork = repo.open_fork_pull_request(policy('forks = "auto"'))
    bot = world.open(policy('bots = "trusted"'), repo, author="dependabot[bot]")
    for pull, who in ((fork, "forks"), (bot, "bots")):
        world.comment(pull, f"from {who} no preview")
        assert not world.preview(pull)


def test_a_bot_is_isolated_until_the_default_branch_trusts_it(world):
    pull = world.open(policy('bots = "trusted"'), world.repository(), author="dependabot[bot]")
    isolated = world.until(pull, isolated=True, wanted_sha=pull.head_sha)
    pull.repo.push("main", policy('bots = "trusted"'))
    assert world.until(pull, isolated=False)["created_at"] != isolated["created_at"]


def test_a_fork_with_no_file_is_judged_again_when_the_default_branch_gets_one(world):
    repo = world.repository({"README.md": "Notes"})
    pull = repo.open_fork_pull_request({"a": "1"}, "topic")
    world.settle()
    assert world.preview(pull) is None
    repo.push("main", {"previewer.toml": NOTES_TOML})
    world.until(pull, unapproved_sha=pull.head_sha)


@pytest.mark.parametrize("event", ["check_run", "check_suite"])
def test_re_run_deploys_again_and_never_approves(world, event):
    def rerun(pull):
        run = world.wait_for("the check", lambda: pull.repo.check_runs, 60)[-1]
        suite = {"head_sha": pull.head_sha, "pull_requests": [{"number": pull.number}]}
        payload = {"action": "rerequested", "check_run": run, "check_suite": suite}
        sender = {"sender": {"login": "maintainer"}, "repository": pull.repo.json()}
        pull.repo.announce(event, payload | sender)
        world.settle()

    rerun(fork := waiting_fork(world))
    assert wanted(world, fork) is None
    own = world.open({"a": "1"})
    for _ in range(2):
        rerun(own)
    asked = [
        each["subject"] for each in world.cli.json("audit") if each["action"] == "/preview deploy"
    ]
    assert asked.count(f"{own.repo.full_name}#{own.number}") == 2
