from unittest.mock import Mock

import pytest

from previewer.common.config.settings import FleetSettings
from previewer.common.protocol import NewMachine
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


@pytest.fixture
def put_on(fleet):
    """Return a function that makes a machine on a node."""

    def put_on(member_id, local_id):
        node, identity = fleet.members.client(member_id), identity_of(preview(keys=new_keys()))
        template = node.template(project().machine.shape, print)
        node.create(local_id, NewMachine(snapshot=template.id, identity=identity))

    return put_on
