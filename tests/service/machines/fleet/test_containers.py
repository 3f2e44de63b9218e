"""A container is made on, and moved to, only a node that allows containers."""

from unittest.mock import Mock

import pytest

from previewer.common.config.settings import FleetSettings
from previewer.common.protocol import NewMachine
from previewer.server.machines.fleet.fleet import Fleet
from previewer.server.machines.keys import identity_of, new_keys
from previewer.server.model import Member
from tests.support.memory_backend import MemoryMembers
from tests.support.records import preview, project


@pytest.fixture
def fleet(store, tmp_path, monkeypatch):
    monkeypatch.setattr("previewer.server.machines.fleet.fleet.Members", MemoryMembers)
    monkeypatch.setattr("previewer.server.machines.fleet.fleet.Nomad", Mock())
    for id in "abc":
        store.members.add(Member(id=id, name=id, address=f"{id}.test:1"))
    settings = FleetSettings(nomad_url="https://nomad.test", authority_file=str(tmp_path / "key"))
    fleet = Fleet(settings, store, None, "installation")
    fleet.nomad.reserve.side_effect = lambda id, shape, constraints: constraints.among[0]
    return fleet


def allow_on(fleet, id):
    (peer,) = (each for each in fleet.members.all() if each.member.id == id)
    peer.client.on_request = ("container",)
    peer.info = peer.client.info()


def test_a_container_stays_on_a_draining_node_until_another_allows_it(fleet, store):
    allow_on(fleet, "b")
    assert fleet.info().offered == ("kvm", "container")
    template = fleet.template(project().machine.shape, print, "container")
    identity = identity_of(preview(keys=new_keys()))
    fleet.create("shop", NewMachine(snapshot=template.id, identity=identity))
    assert store.placements.get("shop").member_id == "b"

    fleet.members.update(store.members.update("b", draining=True))
    assert not fleet.can_leave("shop")
    allow_on(fleet, "c")
    assert fleet.can_leave("shop")
