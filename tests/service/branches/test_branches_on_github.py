"""What only the stand-in can show: an App's check runs, lost answers and what a push costs."""

import pytest

from previewer.admin.demo.github_state import MAINTAINER
from tests.support.cli import NOTES_TOML
from tests.support.world import running_world

PROJECT = {"previewer.toml": NOTES_TOML + '[preview]\nbranches = ["staging"]\n'}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    settings = {"node.socket": str(folder / "none"), "sweep_interval": "1h"}
    with running_world(folder, settings, app=True) as world:
        yield world


def test_a_lost_answer_makes_no_second_check_run_and_a_rerun_is_no_command(world):
    github, repo = world.github, world.repository(PROJECT)
    github.fail("POST .*/check-runs", after=True)
    repo.push("main", {})
    repo.push("staging", {"a": "1"})
    name = world.of_branch(repo, "staging")["name"]
    world.wait_for("the retry", lambda: any("PATCH" in each for each in github.writes), 60)
    [run] = repo.check_runs
    assert run["name"] == f"previewer/{name}" and name in run["details_url"]

    sender = {"login": MAINTAINER, "type": "User"}
    pressed = {"action": "rerequested", "check_run": run, "sender": sender}
    repo.announce("check_run", pressed | {"repository": repo.json()})
    repo.push("topic", {"a": "1"})
    world.wait_for("the webhooks", lambda: len(github.hook_log) == len(github.webhooks), 60)
    assert [status for _, status in github.hook_log[-2:]] == [200, 200]
