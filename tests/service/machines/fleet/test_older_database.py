"""A database that was put back from a copy may have missed a move. The nodes are in memory."""

from unittest.mock import Mock

import pytest

from previewer.common.config.settings import FleetSettings
from previewer.common.errors import Unavailable
from previewer.common.protocol import NewMachine
from previewer.server.machines.backend import NodeDown
from previewer.server.machines.fleet.controller import fence, finish_drains, follow_nomad
from previewer.server.machines.fleet.fleet import Fleet
from previewer.server.machines.keys import identity_of, new_keys
from previewer.server.model import Member, Placement
from tests.support.memory_backend import MemoryMembers
from tests.support.records import preview, project, release


@pytest.fixture
def fleet(store, tmp_path, monkeypatch):
    """The database has the machine of `shop` on the node `a`, where it is not."""
    monkeypatch.setattr("previewer.server.machines.fleet.fleet.Members", MemoryMembers)
    monkeypatch.setattr("previewer.server.machines.fleet.fleet.Nomad", Mock())
    members = [store.members.add(Member(id=id, name=id, address=f"{id}.test:1")) for id in "ab"]
    store.previews.add(preview(id="shop", release=release()))
    store.placements.add(Placement(id="shop", member_id="a", generation=1, issued=1))
    settings = FleetSettings(nomad_url="https://nomad.test", authority_file=str(tmp_path / "key"))
    fleet = Fleet(settings, store, None, "installation")
    fleet.nomad.members.return_value = members
    return fleet


def put_on(fleet, member_id, local_id):
    node, identity = fleet.members.client(member_id), identity_of(preview(keys=new_keys()))
    template = node.template(project().machine.shape, print)
    node.create(local_id, NewMachine(snapshot=template.id, identity=identity))


@pytest.mark.parametrize("issued", [1, 2], ids=["before-the-move", "during-the-move"])
def test_a_machine_that_moved_is_not_called_lost_before_the_fence_adopts_it(fleet, store, issued):
    store.placements.update("shop", issued=issued)
    follow_nomad(fleet, store)
    put_on(fleet, "b", "shop-g2")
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


def test_a_stale_copy_does_not_pass_for_a_move(fleet, store):
    follow_nomad(fleet, store)
    store.placements.update("shop", generation=2, issued=2)
    put_on(fleet, "b", "shop-g1")
    assert fleet.machine("shop") is None


def test_a_dead_node_holds_up_neither_a_new_preview_nor_a_machine_in_its_place(fleet, store):
    fleet.members.set_reachable("b", False)
    store.previews.add(preview(id="new", name="new"))
    assert fleet.machine("new") is None
    store.placements.add(Placement(id="new", member_id="a", generation=1, issued=1))
    assert fleet.machine("new") is None
    put_on(fleet, "a", "shop-g1")
    assert fleet.machine("shop").id == "shop"


def test_an_orphan_holds_up_the_drain_of_its_node_until_it_is_removed(fleet, store):
    put_on(fleet, "b", "stray-g1")
    fleet.members.update(store.members.update("b", draining=True))
    fence(fleet, store)
    finish_drains(fleet, store)
    fleet.nomad.lift_anchor.assert_not_called()

    fleet.remove("stray")
    finish_drains(fleet, store)
    fleet.nomad.lift_anchor.assert_called_once_with("b")
