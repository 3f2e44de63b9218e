"""A branch as a staging server: its data outlives a migration, a force-push and a deletion."""

from previewer.admin.demo.git import files_in
from tests.e2e.test_checkpoints import DATA, SECOND, checkpoints
from tests.support.cli import NOTES, NOTES_TOML

PROJECT = {"previewer.toml": f'{NOTES_TOML}[preview]\nbranches = ["staging"]\n'}


def test_a_branch_keeps_its_data(world):
    repo = world.repository(files_in(NOTES) | PROJECT)
    repo.push("main", {})
    first = repo.push("staging", {"version.txt": "two"})
    name = world.of_branch(repo, "staging")["name"]

    def shows(sha, outcome):
        world.wait_for(outcome, lambda: repo.outcome(sha, f"previewer/{name}") == outcome)

    url = world.until(name, sha=first, state="running")["url"]
    shows(first, "success")
    assert repo.check_runs[-1]["details_url"].startswith(url)
    assert world.cli("exec", name, "--", "printenv", "PREVIEW_BRANCH").stdout == "staging\n"
    world.write(url, "kept")

    lossy = repo.push("staging", {SECOND: "DELETE FROM notes WHERE rowid = 1;"})
    shows(lossy, "neutral")
    assert world.notes(url) == DATA[1:]
    assert checkpoints(world, name) == {f"before-{lossy[:7]}": "migration"}

    world.write(url, "later")
    repo.delete_branch("staging")
    world.until(name, state="expired", data_in="closed")
    assert world.server.request("GET", url).status_code == 410

    # It starts from main again, and so lacks the migration that the data has had.
    again = repo.push("staging", {"version.txt": "three"})
    world.until(name, sha=again, state="running")
    assert world.notes(url) == ["kept", "later"]
    shows(again, "success")
