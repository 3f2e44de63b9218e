"""How the server tells a node that restarts from one that is unreachable."""

import socket
import ssl
from contextlib import closing

import pytest

from previewer.common.errors import NodeAway
from previewer.common.tunnel import tls_context
from previewer.server.machines.backend import NodeDown
from previewer.server.machines.fleet import members as module
from previewer.server.machines.fleet.authority import Authority
from previewer.server.model import Member


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture
def members(tmp_path, listener):
    (tmp_path / "node.pem").write_text(Authority(tmp_path / "key").for_node("127.0.0.1"))
    with closing(module.Members(Authority(tmp_path / "key"), "installation")) as members:
        members.update(Member(id="a", name="a", address=f"127.0.0.1:{listener.getsockname()[1]}"))
        yield members


def miss(members):
    for _ in range(module.MISSES):
        members.probe()
    assert not members.all()[0].is_up


def test_a_stopping_node_keeps_its_requests_and_is_awaited_but_not_for_ever(
    members, listener, tmp_path, monkeypatch
):
    context = tls_context(ssl.Purpose.CLIENT_AUTH, tmp_path / "node.pem")
    with socket.socket(socket.AF_UNIX) as request:
        request.connect(str(members.client("a")._socket))
        with context.wrap_socket(listener.accept()[0], server_side=True) as node:
            listener.close()
            miss(members)
            node.sendall(b"answer")
            assert request.recv(10) == b"answer"
            with pytest.raises(NodeAway):
                members.client("a")

            monkeypatch.setattr(module, "NODE_SECONDS", 0)
            members.probe()
            assert request.recv(10) == b""
            with pytest.raises(NodeDown):
                members.client("a")


def test_a_silent_node_is_not_taken_for_one_that_restarts(members, monkeypatch):
    monkeypatch.setattr("previewer.common.tunnel.CONNECT_SECONDS", 0.01)
    miss(members)
    with pytest.raises(NodeDown):
        members.client("a")
