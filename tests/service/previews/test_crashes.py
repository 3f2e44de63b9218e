"""A machine's crash costs no write, or else people are told of it."""

from dataclasses import replace

from previewer.server.machines.machines import Machines


def test_a_crash_of_the_machine_is_told_once(world):
    id = world.serving()
    world.backend.stop(id)
    world.wait(30)
    assert world.answers(id) and world.events(id).count("crashed") == 1
    assert "stopped unexpectedly" in world.comments(id)[0] and "writes" in world.comments(id)[0]


def test_a_deploy_goes_back_to_its_snapshot_if_the_machine_crashes_just_after_that(world):
    id, capture = world.serving(), world.backend.capture
    stored = world.backend.stored_machines

    def capture_and_crash(machine_id, snapshot_id):
        world.node.capture, snapshot = capture, capture(machine_id, snapshot_id)
        world.backend.stop(id)
        unsynced = replace(stored[id].contents, rows=frozenset())
        stored[id] = replace(stored[id], contents=unsynced)
        return snapshot

    world.node.capture = capture_and_crash
    sha = world.push(id)
    world.settle()
    assert world.deploys(id)[1:] == [(sha, "cancelled"), (sha, "succeeded")]
    assert world.rows(id) == {1}


def test_a_crash_during_a_move_to_another_node_is_told(world, monkeypatch):
    id = world.serving()
    draining = {id}

    def move(machines, id, put_to_sleep):
        world.backend.stop(id)
        put_to_sleep()
        draining.clear()

    monkeypatch.setattr(Machines, "must_move", lambda machines, id: id in draining)
    monkeypatch.setattr(Machines, "move", move)
    assert world.command(id, "wake").status == "succeeded" and not draining
    assert world.answers(id) and world.events(id).count("crashed") == 1


def test_a_sleep_that_a_crash_cuts_short_does_not_report_success(world, monkeypatch):
    id = world.serving()
    monkeypatch.setattr(world.node, "sleep", world.node.stop)
    command = world.command(id, "sleep")
    assert command.status == "failed" and "last writes may be lost" in command.error
    assert "crashed" in world.events(id)
