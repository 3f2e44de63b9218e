"""What the paths that people wait for ask of the node and the guest, and what an idle preview does.

A new call on one of them makes it slower for everyone, so each is written out here.
"""

from collections import Counter

import pytest

# Timers make these too, so their number depends on the clock.
READS = {
    f"node.{each}" for each in ("machine", "machines", "snapshot", "snapshots", "info", "console")
}


@pytest.fixture
def calls(world, monkeypatch):
    """The calls that change something, by name."""
    counted, call = Counter(), world.faults.call

    def counting(name, *rest):
        counted.update([] if name.startswith("git") or name in READS else [name])
        return call(name, *rest)

    monkeypatch.setattr(world.faults, "call", counting)
    return counted


def test_a_push_a_restore_and_a_wake(world, calls):
    def cost_of(act):
        calls.clear()
        act()
        world.settle()
        return {name.removeprefix("node."): count for name, count in calls.items()}

    id = world.serving()
    assert cost_of(lambda: world.push(id)) == {
        "stamp": 2,
        "capture": 1,
        "set_egress": 2,
        "start": 1,
        "remove_snapshot": 1,
        "guest.send": 1,
        "guest.start": 1,
    }
    assert cost_of(lambda: world.say(id, "/preview checkpoint saved")) == {"capture": 1}
    assert cost_of(lambda: world.say(id, "/preview restore saved")) == {
        "remove_snapshot": 1,
        "capture": 1,
        "stamp": 2,
        "set_egress": 1,
        "restore": 1,
    }
    assert cost_of(lambda: world.pass_days(0.02)) == {"sleep": 1}
    assert cost_of(lambda: world.answers(id)) == {"start": 1, "stamp": 1}


def test_a_new_preview_that_takes_the_spare(world, calls):
    world.configure(bases=2)
    world.serving()
    world.until(world.server.spares.all)
    calls.clear()
    id = world.open()
    world.until(lambda: world.preview(id).settled)
    assert {name.removeprefix("node."): count for name, count in calls.items()} == {
        "has_snapshot": 1,
        "stamp": 2,
        "set_egress": 3,
        "remove": 2,
        "create": 1,
        "remove_snapshot": 1,
        "guest.send": 1,
        "guest.start": 1,
    }


def test_a_worker_rests_although_more_hosts_are_blocked_than_are_recorded(world, monkeypatch):
    id = world.serving()
    world.backend.change(id, blocked=tuple(f"host-{number}.test" for number in range(21)))
    world.wait(25)
    assert len(world.preview(id).status.blocked) == 20
    looks = []
    monkeypatch.setattr(world.server.dispatcher.previews, "add", looks.append)
    world.wait(35)
    assert looks == []
