import time

import pytest

from previewer.common.errors import NodeAway
from previewer.server.machines.fleet.members import MISSES, Peer
from previewer.server.model import Member
from tests.support.memory_backend import MemoryMembers


def test_a_node_that_returns_while_it_is_looked_at_is_not_called_unreachable(monkeypatch):
    members = MemoryMembers()
    members.update(Member(id="one", name="one", address="127.0.0.1:1"))
    (peer,) = members.all()
    peer.misses, peer.closed_since = MISSES, time.monotonic()

    def down_and_then_probed(peer):
        peer.misses, peer.closed_since = 0, None
        return False

    monkeypatch.setattr(Peer, "is_up", property(down_and_then_probed))
    with pytest.raises(NodeAway):
        members.client("one")
