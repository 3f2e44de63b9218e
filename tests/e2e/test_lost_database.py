"""A server that starts on the wrong database, beside real machines."""

import shutil
from contextlib import closing

import pytest

from tests.support.cli import NOTES, Checkout
from tests.support.host import Host
from tests.support.world import running_world


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with running_world(tmp_path_factory.mktemp("lost"), {"node.runtime": "gvisor"}) as world:
        yield world


@pytest.fixture
def node(world):
    with closing(Host(world.server).node) as node:
        yield node


def swap_database(world, save_to, load_from=None):
    """Without `load_from`, the server starts on a new one."""
    state = world.server.state_dir
    world.server.stop()
    save_to.mkdir()
    for file in state.glob("previewer.db*"):
        shutil.move(file, save_to)
    for file in load_from.iterdir() if load_from else ():
        shutil.copy(file, state)
    world.server.start()
    world.wait_for("the node", lambda: world.server.api("/node").is_success)


def stored(node):
    return {each.id for each in (*node.machines(), *node.snapshots())}


def test_nothing_is_deleted_and_with_the_right_database_all_is_as_before(world, node, tmp_path):
    cli, checkout = world.cli, Checkout(tmp_path / "notes", NOTES)
    url = cli.json("up", checkout.path, "--name", "notes")["url"]
    world.write(url, "early")
    swap_database(world, tmp_path / "older", tmp_path / "older")
    cli("checkpoint", "save", "notes", "saved")
    checkout.commit({"version.txt": "newer"})
    cli("up", checkout.path, "--name", "notes")
    world.write(url, "late")
    started = world.get(url)["started"]
    world.wait_for("its rollback snapshot to go", lambda: len(stored(node)) == 3)
    before = stored(node)

    swap_database(world, tmp_path / "right")
    world.wait_for("the orphan's sleep", lambda: node.machines()[0].state == "asleep", 60)
    orphans = [(each["kind"], each["name"]) for each in cli.json("orphans")]
    assert orphans == [("machine", "notes"), ("snapshot", None)]
    assert (stored(node), node.machines()[0].egress.allow) == (before, ())

    swap_database(world, tmp_path / "empty", tmp_path / "older")
    assert "Put the newer database back" in world.until("notes", state="failed")["error"]
    assert [each["kind"] for each in cli.json("orphans")] == ["snapshot"]
    assert stored(node) == before

    swap_database(world, tmp_path / "older-again", tmp_path / "right")
    assert (world.get(url)["started"], world.notes(url)) == (started, ["seeded", "early", "late"])
    assert (cli.json("orphans"), cli.json("egress", "notes")["allow"]) == ([], ["*"])
    cli("checkpoint", "restore", "notes", "saved", "--yes")
    assert world.notes(url) == ["seeded", "early"]
    cli("rm", "notes", "--yes")


def test_an_adopted_orphan_serves_its_data_in_private_and_reaches_nothing(world, node, tmp_path):
    cli = world.cli
    url = cli.json("up", Checkout(tmp_path / "notes", NOTES).path, "--name", "lost")["url"]
    world.write(url, "precious")
    cli("checkpoint", "save", "lost", "saved")
    swap_database(world, tmp_path / "gone")
    ids = {each["kind"]: each["id"] for each in cli.json("orphans")}
    server = world.server
    bearer = {"Authorization": f"Bearer {server.environment['PREVIEWER_TOKEN']}"}
    metrics = server.request("GET", f"{server.url}/metrics", headers=bearer)
    assert "previewer_orphans 2.0" in metrics.text
    assert "previewer orphans" in cli("doctor", "--config", server.config).stdout

    found = cli.json("orphans", "adopt", ids["machine"], "found")
    assert found["isolated"] and cli.json("egress", "found")["allow"] == []
    assert world.server.request("GET", f"{found['url']}/notes").status_code in (302, 401)
    token = {"X-Previewer-Token": world.server.environment["PREVIEWER_TOKEN"]}
    assert world.get(f"{found['url']}/notes", headers=token) == ["seeded", "precious"]
    assert "no orphan" in cli("orphans", "adopt", ids["machine"], "twice", status=1).stderr

    cli("orphans", "rm", ids["snapshot"], "--yes")
    assert "no orphan" in cli("orphans", "rm", ids["snapshot"], "--yes", status=1).stderr
    assert cli.json("orphans") == [] and stored(node).isdisjoint(ids.values())
    cli("rm", "found", "--yes")
