"""Visitors and the command line during restarts of the server and the node, and one bad file."""

import os
import signal

from tests.support.cli import NOTES, NOTES_TOML, Checkout
from tests.support.load import APP, under_load
from tests.support.socket_keeper import SocketKeeper

RESTARTS = 10


def restart_node(world):
    old = world.node_process()
    os.kill(old, signal.SIGTERM)
    world.wait_for("a new node", lambda: world.node_process() not in (old, None))
    world.wait_for("the node", lambda: world.server.api("/node").is_success)


async def test_no_request_fails_through_ten_restarts_of_each(world, tmp_path):
    url = world.deployed(world.open({"app.py": APP}))["url"]

    def restart_each():
        for restart in [keeper.restart] * RESTARTS + [lambda: restart_node(world)] * RESTARTS:
            restart()
            # It returns once the requests that waited are being served.
            assert world.server.request("GET", url).text == "read"

    with SocketKeeper(world.server, tmp_path) as keeper:
        outcomes, posted = await under_load(world.server.port, url, restart_each)
    assert outcomes.keys() == {"read", "written"}
    assert sorted(world.server.request("GET", f"{url}/saved").text.split()) == sorted(posted)


def test_up_waits_for_a_server_that_restarts(world, tmp_path):
    checkout = Checkout(tmp_path / "notes", NOTES)
    slow = NOTES_TOML.replace("[steps]", '[steps]\nwait = "echo waiting; sleep 3"')
    checkout.commit({"previewer.toml": slow})
    with world.cli.start("up", checkout.path, "--name", "patient") as up:
        assert any("waiting" in line for line in up.stdout)
        world.server.stop()
        world.server.start()
        output = up.stdout.read()
    assert up.returncode == 0, output
    assert world.notes(world.preview("patient")["url"]) == ["seeded"]


def test_a_cut_record_harms_only_its_own_preview_which_is_named_and_can_be_removed(world):
    pulls = [world.open({"version.txt": each}) for each in "ab"]
    sound, spoilt = map(world.deployed, pulls)
    world.cli("checkpoint", "save", sound["name"], "saved")
    pool = world.server.state_dir / "node" / "pool"
    (record,) = (e for e in pool.glob("machines/*/record.json") if spoilt["name"] in e.read_text())
    (saved,) = (e for e in pool.glob("snapshots/*/record.json") if "template-" not in e.parent.name)
    whole = record.read_bytes()
    for each in (record, saved):
        os.truncate(each, 40)
    restart_node(world)

    assert world.notes(sound["url"]) == ["seeded"]
    assert world.server.request("GET", spoilt["url"]).status_code in (502, 503)
    world.wait_for("the fault", lambda: str(record) in str(world.preview(spoilt["name"])), 60)
    assert world.preview(spoilt["name"])["available"]
    assert f"{record} is damaged" in world.cli("restart", spoilt["name"], status=1).stderr
    restored = world.cli("checkpoint", "restore", "--yes", sound["name"], "saved", status=1)
    assert f"{saved} is damaged" in restored.stderr
    world.wait_for("both", lambda: len(world.server.api("/node").json()["damaged"]) == 2, 60)
    pulls[1].push({"version.txt": "c"})
    assert str(record) in world.until(pulls[1], wanted_sha=pulls[1].head_sha, settled=True)["error"]

    record.write_bytes(whole)
    restart_node(world)
    assert world.notes(spoilt["url"]) == ["seeded"]
    os.truncate(record, 40)
    world.cli("rm", "--yes", spoilt["name"])
    assert not record.parent.exists()


def test_a_restore_and_a_reset_mend_a_cut_record_and_first_save_the_data(world):
    preview = world.deployed(world.open({"version.txt": "a"}))
    name, url = preview["name"], preview["url"]
    world.cli("checkpoint", "save", name, "saved")
    world.write(url, "later")
    (record,) = (world.server.state_dir / "node" / "pool").glob("machines/*/record.json")

    def mend_by(*command):
        os.truncate(record, 40)
        restart_node(world)
        world.wait_for("the fault", lambda: str(record) in str(world.preview(name)), 60)
        world.cli(*command, "--yes")
        assert world.notes(url) == ["seeded"] and str(record) not in str(world.preview(name))
        assert not world.server.api("/node").json()["damaged"]

    mend_by("checkpoint", "restore", name, "saved")
    world.cli("checkpoint", "restore", "--yes", name, "before-restore")
    assert world.notes(url) == ["seeded", "later"]
    world.cli("sleep", name)
    mend_by("reset", name)
    world.cli("checkpoint", "restore", "--yes", name, "before-reset")
    assert world.notes(url) == ["seeded", "later"]


def test_a_base_and_a_template_whose_records_are_cut_are_made_again(world, host):
    repo = world.repository()
    repo.push("main", {})
    world.bases(repo)
    # Other tests' templates stay whole, since nothing here would ask for them again.
    (base,) = (each for each in host.node.snapshots() if not each.template)
    assert base.parent.startswith("template-")
    for id in (base.id, base.parent):
        os.truncate(host.pool.snapshots / id / "record.json", 40)
    assert world.notes(world.deployed(world.open({"version.txt": "a"}, repo))["url"]) == ["seeded"]
    assert not world.bases(repo)["error"]
