"""A server with a token and no webhook secret, to which GitHub sends nothing. No node runs."""

import pytest

from tests.support.cli import NOTES
from tests.support.github import FullGitHub
from tests.support.world import ServerOnly, World


@pytest.fixture
def world(tmp_path, request):
    with FullGitHub(tmp_path / "github") as github:
        github.create_repository("acme/notes", NOTES)
        table = {"api_url": github.api_url, "token": github.token, "repositories": ["acme/notes"]}
        table["pause_between_writes"] = False
        table |= {"poll_interval": "1s", **getattr(request, "param", {})}
        settings = {f"github.{key}": each for key, each in table.items()}
        with ServerOnly(tmp_path, settings) as server:
            yield World(github, None, server, tmp_path)


def test_pull_requests_pushes_and_commands_are_found_and_waiting_costs_nothing(world):
    github, pull = world.github, world.open({"a": "1"}, world.github.repos[0])
    assert "localhost" not in world.comment(pull, "its links are left out")
    assert not any(each.get("target_url") for each in pull.repo.statuses)
    assert "open only on this computer" in world.server.log.read_text()
    world.until(pull, wanted_sha=pull.push({"a": "2"}))

    edited = pull.say("Nice")
    edited |= {"body": "/preview destroy", "updated_at": "2999-01-01T00:00:00+00:00"}
    said = pull.say("/preview keep")
    world.until(pull, kept=True)
    world.wait_for("the answer", lambda: "rocket" in said["reactions"], 60)

    def some_polls_are_free():
        counted, asked = github.counted, len(github.requests)
        world.wait_for("more polls", lambda: len(github.requests) > asked + 12, 60)
        return github.counted == counted

    world.wait_for("a rest", some_polls_are_free, 120)
    assert [each["action"] for each in world.cli.json("audit")] == ["/preview keep"]
    assert world.server.request("POST", world.server.webhook_url).status_code == 404
    pull.close()
    world.wait_for("the close", lambda: world.preview(pull)["closed_at"], 60)
    pull.say("/preview destroy")
    world.wait_for("the removal", lambda: not world.preview(pull), 60)


@pytest.mark.parametrize("world", [{"post_local_links": True}], indirect=True)
def test_local_links_are_posted_on_request(world):
    assert "notes-pr-1.localhost" in world.link(world.open({"a": "1"}, world.github.repos[0]))
