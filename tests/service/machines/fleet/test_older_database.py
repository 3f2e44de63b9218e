"""A database that was put back from a copy may have missed a move. The nodes are in memory."""

import pytest

from previewer.common.errors import Unavailable
from previewer.server.machines.backend import NodeDown
from previewer.server.machines.fleet.controller import fence, finish_drains, follow_nomad
from previewer.server.model import Placement
from tests.support.records import preview


@pytest.mark.parametrize("issued", [1, 2], ids=["before-the-move", "during-the-move"])
def test_a_machine_that_moved_is_not_called_lost_before_the_fence_adopts_it(
    fleet, put_on, store, issued
):
    store.placements.update("shop", issued=issued)
    follow_nomad(fleet, store)
    put_on("b", "shop-g2")
    with pytest.raises(Unavailable, match="has moved"):
        fleet.machine("shop")

    fence(fleet, store)
    assert fleet.machine("shop").id == "shop"
    placement = store.placements.get("shop")
    assert (placement.member_id, placement.generation, placement.issued) == ("b", 2, 2)


def test_a_machine_is_not_called_lost_while_a_node_is_unreachable(fleet, store):
    follow_nomad(fleet, store)
    fleet.members.set_reachable("b", False)
    with pytest.raises(NodeDown, match="may be on a node that is unreachable"):
        fleet.machine("shop")
    fleet.members.set_reachable("b", True)
    assert fleet.machine("shop") is None


def test_a_machine_is_not_called_lost_before_nomad_has_named_the_nodes(fleet, store):
    with pytest.raises(NodeDown):
        fleet.machine("shop")
    follow_nomad(fleet, store)
    assert fleet.machine("shop") is None


def test_a_stale_copy_does_not_pass_for_a_move(fleet, put_on, store):
    follow_nomad(fleet, store)
    store.placements.update("shop", generation=2, issued=2)
    put_on("b", "shop-g1")
    assert fleet.machine("shop") is None


def test_a_dead_node_holds_up_neither_a_new_preview_nor_a_machine_in_its_place(
    fleet, put_on, store
):
    fleet.members.set_reachable("b", False)
    store.previews.add(preview(id="new", name="new"))
    assert fleet.machine("new") is None
    store.placements.add(Placement(id="new", member_id="a", generation=1, issued=1))
    assert fleet.machine("new") is None
    put_on("a", "shop-g1")
    assert fleet.machine("shop").id == "shop"


def test_an_orphan_holds_up_the_drain_of_its_node_until_it_is_removed(fleet, put_on, store):
    put_on("b", "stray-g1")
    fleet.members.update(store.members.update("b", draining=True))
    fence(fleet, store)
    finish_drains(fleet, store)
    fleet.nomad.lift_anchor.assert_not_called()

    fleet.remove("stray")
    finish_drains(fleet, store)
    fleet.nomad.lift_anchor.assert_called_once_with("b")
