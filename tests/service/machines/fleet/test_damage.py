"""A fleet in which the record of a snapshot is damaged. The nodes are in memory."""

import pytest

from previewer.common.errors import Damaged
from previewer.server.machines.fleet.controller import finish_drains

MODULE = "previewer.server.machines.fleet.fleet"


@pytest.fixture
def nodes(fleet, put_on, monkeypatch):
    """The first has the machine of `shop`, with the snapshots `bad` and `good`."""

    def send_snapshot(source, id, target):
        target.stored_snapshots[id] = source.stored_snapshots[id]

    def send_machine(source, id, target, id_there):
        target.stored_machines[id_there] = source.stored_machines[id]

    monkeypatch.setattr(f"{MODULE}.send_snapshot", send_snapshot)
    monkeypatch.setattr(f"{MODULE}.send_machine", send_machine)
    monkeypatch.setattr(f"{MODULE}.snapshots_of", lambda *_: ["bad", "good"])
    put_on("a", "shop-g1")
    for id in ("bad", "good"):
        fleet.capture("shop", id)
    return [fleet.members.client(id) for id in "ab"]


def test_a_drain_moves_all_else_and_deletes_nothing_that_is_damaged(fleet, store, nodes):
    nodes[0].damaged.add("bad")
    fleet.members.update(store.members.update("a", draining=True))
    fleet.nomad.reserve.return_value = "b"
    fleet.move("shop", lambda: None)
    finish_drains(fleet, store)
    assert store.placements.get("shop").member_id == "b" and fleet.holders("good") == ["b"]
    fleet.nomad.lift_anchor.assert_called_once_with("a")
    with pytest.raises(Damaged):
        fleet.snapshot("bad")


def test_a_damaged_copy_is_replaced_only_if_another_node_has_a_sound_one(fleet, nodes):
    fleet.supply("good", nodes[1])
    nodes[0].damaged |= {"good", "bad"}
    fleet.restore("shop", "good")
    assert fleet.holders("good") == ["a", "b"]
    with pytest.raises(Damaged):
        fleet.supply("bad", nodes[0])
    assert "bad" in nodes[0].stored_snapshots
