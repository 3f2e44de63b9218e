"""What a GitHub Actions job's token is good for. No node runs."""

import pytest

from scripts.reference.routes import all_routes
from tests.support.actions import claims_of, new_key
from tests.support.world import running_world


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    settings = {
        "node.socket": str(folder / "none"),
        "node.allow_emulated_forks": True,
        "github.workflows": ["preview*.yml"],
    }
    with running_world(folder, settings) as world:
        yield world


@pytest.fixture
def fork(world):
    with world.github.withholding_webhooks():
        return world.repository().open_fork_pull_request({"a": "1"})


def call(world, pull, event, path="/actions/previews", method="POST", signing=None, **claims):
    claims = claims_of(pull, event) | {"aud": world.server.url} | claims
    headers = {"Authorization": f"Bearer {world.actions.token(claims, **signing or {})}"}
    body = {"sha": pull.head_sha, "pull_request": pull.number}
    return world.server.request(method, f"{world.server.url}/api/v1{path}", headers, json=body)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({}, 200),
        ({"signing": {"key": new_key()}}, 401),
        ({"signing": {"key": "x" * 32, "algorithm": "HS256"}}, 401),
        ({"signing": {"key": "", "algorithm": "none"}}, 401),
        ({"iss": "http://127.0.0.1:1"}, 401),
        ({"aud": "https://github.com/acme"}, 401),
        ({"exp": 1_700_000_000}, 401),
        ({"repository_id": "1"}, 403),
        ({"repository_id": "1", "repository": "elsewhere/shop"}, 404),
        ({"event_name": "push"}, 403),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_claim_is_checked(world, fork, change, status):
    assert call(world, fork, "workflow_run", **change).status_code == status


@pytest.mark.parametrize("workflow", ["other.yml@refs/heads/main", "preview.yml@refs/heads/topic"])
def test_only_a_listed_workflow_of_the_default_branch_may_ask(world, fork, workflow):
    reference = f"{fork.repo.full_name}/.github/workflows/{workflow}"
    assert call(world, fork, "workflow_dispatch", workflow_ref=reference).status_code == 403


@pytest.mark.parametrize("event", ["workflow_run", "pull_request_target"])
def test_a_run_that_a_forks_push_started_is_no_approval(world, fork, event):
    run = world.actions.run(world.server, fork, event)
    assert (run.status, run.url) == (0, "") and f"/preview deploy {fork.head_sha}" in run.skipped
    assert "::warning" in run.log and world.preview(fork)["wanted_sha"] is None


def test_a_workflow_that_a_fork_wrote_can_neither_ask_nor_read(world, fork):
    assert call(world, fork, "pull_request").status_code == 403
    assert call(world, fork, "pull_request", "/previews", "GET").json() == []


def test_a_dispatch_approves_only_for_a_person_who_may_write(world, fork):
    for actor in ("stranger", "github-actions[bot]"):
        assert call(world, fork, "workflow_dispatch", actor=actor).status_code == 403
    assert world.preview(fork)["wanted_sha"] is None
    assert call(world, fork, "workflow_dispatch").json()["skipped"] is None
    assert world.preview(fork)["wanted_sha"] == fork.head_sha


def test_a_commit_that_is_not_the_head_is_skipped_and_says_so(world, fork):
    run = world.actions.run(world.server, fork, "pull_request_target", {"sha": "f" * 40})
    assert run.status == 0 and "no longer the head" in run.skipped


def test_a_token_reads_its_own_repository_and_changes_nothing(world):
    own, other = (world.open({"a": "1"}) for _ in range(2))
    name, other_name = (world.until(pull, state="waiting")["name"] for pull in (own, other))
    assert [p["name"] for p in call(world, own, "workflow_run", "/previews", "GET").json()] == [
        name
    ]
    assert call(world, own, "workflow_run", f"/previews/{other_name}", "GET").status_code == 404

    owner, _, repository = own.repo.full_name.partition("/")
    fields = {"preview": name, "owner": owner, "name": repository, "id": "x", "secret": "X"}
    fields |= {"builder": "x", "picture": "x"}
    allowed = set()
    for route in all_routes().api:
        if not route.path.endswith(("/output", "/egress")) or route.method != "GET":
            response = call(world, own, "workflow_run", route.path.format(**fields), route.method)
            allowed |= {route.path} if response.status_code not in (403, 404) else set()
    assert allowed == {
        "/me",
        "/previews",
        "/previews/{preview}",
        "/previews/{preview}/checkpoints",
        "/previews/{preview}/reports",
        "/actions/previews",
        "/previews/{preview}/copies",
    }
