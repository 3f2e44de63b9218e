"""What the server wants of each pull request. No node runs, so previews never get past waiting."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cli import NOTES_TOML
from tests.support.github import HTML, SERVER_ERROR
from tests.support.world import running_world

LIMIT = 40


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intake")
    settings = {
        "node.socket": str(folder / "none"),
        "sweep_interval": "1s",
        "limits.previews": LIMIT,
    }
    with running_world(folder, settings, app=True, enterprise=True) as world:
        yield world


@pytest.fixture
def world(shared):
    yield shared
    shared.github.recover()


def configured(options):
    return {"previewer.toml": f"{NOTES_TOML}[preview]\n{options}\n"}


def previews_of(world, repo):
    return [p for p in world.server.api("/previews").json() if p["repository"] == repo.full_name]


def test_simultaneous_and_repeated_events_give_one_preview_and_one_comment(world):
    with world.github.withholding_webhooks() as webhooks:
        pull = world.open(configured('label = "Preview"'))
        for label in ("a", "preview", "b"):
            pull.label(label)
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(world.github.deliver, webhooks * 2))
    world.link(pull)
    world.settle()
    assert (len(previews_of(world, pull.repo)), len(pull.comments)) == (1, 1)


@pytest.mark.parametrize("seed", range(4))
def test_events_in_any_order_converge_on_the_live_head(world, seed):
    with world.github.withholding_webhooks() as webhooks:
        pull = world.open({"a": "1"}, world.repository())
        pull.push({"a": "2"})
        pull.close()
        pull.reopen()
        pull.push({"a": "3"}, force=True)
    world.github.deliver(*random.Random(seed).choices(webhooks, k=10))
    world.until(pull, wanted_sha=pull.head_sha)
    world.settle()
    assert [p["wanted_sha"] for p in previews_of(world, pull.repo)] == [pull.head_sha]


def test_the_sweep_repairs_a_missed_open_push_and_close(world):
    repo = world.repository()
    repo.push("main", {"a": "0"})
    with world.github.withholding_webhooks():
        pull = world.open({"a": "1"}, repo)
        world.until(pull, wanted_sha=pull.head_sha)
        world.until(pull, wanted_sha=pull.push({"a": "2"}))
        pull.close()
        world.wait_for("the close", lambda: world.preview(pull)["closed_at"], 60)
    assert previews_of(world, repo) == []


@pytest.mark.parametrize("answer", [HTML, SERVER_ERROR], ids=["html", "502"])
def test_an_outage_is_not_read_as_a_closed_pull_request(world, answer):
    pull = world.open({"a": "1"})
    world.until(pull, wanted_sha=pull.head_sha)
    listing = f"GET /repos/{pull.repo.full_name}/pulls"
    world.github.fail(listing, answer, times=float("inf"))
    asked = world.github.requests.count(listing)
    world.wait_for("two sweeps", lambda: world.github.requests.count(listing) > asked + 1, 60)
    assert world.preview(pull)


def test_a_failing_comment_does_not_hold_up_a_close(world):
    pull = world.open({"a": "1"})
    url = world.link(pull)
    world.github.fail(f"{pull.repo.full_name}/issues", times=float("inf"))
    pull.close()
    world.wait_for("the close", lambda: world.preview(pull)["closed_at"], 60)
    assert world.server.request("GET", url).status_code == 410
    world.github.recover()
    world.comment(pull, "Preview closed")


def test_a_renamed_repository_keeps_its_previews_even_outside_the_allowed_names(world):
    pull = world.open({"a": "1"})
    name = world.until(pull, wanted_sha=pull.head_sha)["name"]
    pull.repo.rename("elsewhere/renamed")
    assert world.until(pull, wanted_sha=pull.push({"a": "2"}))["name"] == name


def test_a_branch_name_is_never_used(world):
    pull = world.open({"a": "1"}, branch="#12-fix'$(x)\"é")
    assert world.until(pull, wanted_sha=pull.head_sha)["error"] is None


def test_a_draft_is_told_why_and_gets_its_preview_when_ready(world):
    pull = world.open({"a": "1"}, draft=True)
    world.comment(pull, "Drafts")
    assert not world.preview(pull)
    pull.set_draft(False)
    world.until(pull, wanted_sha=pull.head_sha)


def test_a_pull_request_that_did_not_ask_hears_nothing(world):
    unlabelled = world.open(configured('label = "preview"'))
    without_file = world.open({"previewer.toml": None})
    world.settle()
    for pull in (unlabelled, without_file):
        assert not world.preview(pull) and not pull.comments and not pull.repo.check_runs


def test_the_path_filter_sees_both_sides_of_a_rename(world):
    repo = world.repository({**configured('paths = ["apps/a/"]'), "apps/a/x": "content\n" * 9})
    elsewhere = world.open({"apps/b/y": "1"}, repo, "elsewhere")
    world.comment(elsewhere, "preview.paths")
    assert not world.preview(elsewhere)
    moved = world.open({"apps/a/x": None, "apps/b/x": "content\n" * 9}, repo, "moved")
    world.until(moved, wanted_sha=moved.head_sha)


def test_a_broken_file_is_reported_with_its_line_and_fails_the_check(world):
    pull = world.open({"previewer.toml": "[steps]\nbuild = npm run build\n"})
    world.comment(pull, "line 2")
    world.wait_for("the check", lambda: pull.repo.outcome(pull.head_sha) == "failure", 60)
    assert not world.preview(pull)


def test_two_repositories_with_one_short_name_get_different_previews(world):
    repos = [world.github.create_repository(n, configured("")) for n in ("acme/a.b", "acme/a_b")]
    pulls = [world.open({"a": "1"}, repo) for repo in repos]
    assert len({world.until(pull, wanted_sha=pull.head_sha)["name"] for pull in pulls}) == 2


def test_a_full_server_says_so_and_makes_the_preview_when_there_is_room(world):
    repo = world.repository()
    room = LIMIT - len(world.server.api("/previews").json())
    pulls = [world.open({"a": "1"}, repo, f"b{n}") for n in range(room)]
    world.settle()
    late = world.open({"a": "1"}, repo, "late")
    world.comment(late, f"limit of {LIMIT} previews")
    for pull in pulls:
        pull.close()
    world.until(late, wanted_sha=late.head_sha)


def test_closing_removes_a_preview_that_had_been_switched_off(world):
    pull = world.open(configured('label = "preview"'))
    pull.label("preview")
    world.until(pull, wanted_sha=pull.head_sha)
    pull.unlabel("preview")
    world.settle()
    pull.close()
    world.wait_for("the removal", lambda: not previews_of(world, pull.repo), 60)
