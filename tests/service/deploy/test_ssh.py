"""A guest can replace its SSH server. None may hold a worker, or fill the server's memory."""

import io
import socket
import struct
import threading
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace

import paramiko
import pytest
from paramiko.common import cMSG_CHANNEL_DATA

from previewer.common.errors import Unavailable
from previewer.server.deploy import ssh_limits
from previewer.server.deploy.ssh import connect
from previewer.server.machines.keys import new_keys
from previewer.server.machines.launch import Instance
from previewer.server.runloop.deadline import Deadline
from tests.support.records import preview

PREVIEW = preview(keys=new_keys())


class Sshd(paramiko.ServerInterface):
    def __init__(self, on_command):
        self.check_channel_exec_request = lambda channel, _: on_command(channel) or True

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind, id):
        return paramiko.OPEN_SUCCEEDED


@contextmanager
def node_whose_guest(on_command):
    ours, theirs = socket.socketpair()
    with paramiko.Transport(theirs) as server:
        server.add_server_key(paramiko.Ed25519Key(file_obj=io.StringIO(PREVIEW.keys.host_key)))
        server.start_server(threading.Event(), Sshd(on_command))
        yield SimpleNamespace(dial=lambda *_: ours)


def test_a_huge_packet_is_refused_by_its_length():
    ours, theirs = socket.socketpair()
    with theirs, pytest.raises(Unavailable, match="more than SSH allows"):
        theirs.sendall(b"SSH-2.0-x\r\n" + struct.pack(">I4x", 2**31 + 4))
        with connect(SimpleNamespace(dial=lambda *_: ours), Instance.of(PREVIEW), Deadline()):
            pass


def test_a_command_that_is_never_acknowledged_ends_with_the_deadline(monkeypatch):
    monkeypatch.setattr(ssh_limits, "GRACE_SECONDS", 0.1)
    asked, over = threading.Event(), threading.Event()
    with (
        node_whose_guest(lambda _: asked.set() or over.wait()) as node,
        connect(node, Instance.of(PREVIEW), Deadline(asked.is_set)) as guest,
    ):
        with pytest.raises(Unavailable, match="did not answer in time"):
            guest.run("true", print, Deadline())
        over.set()


def test_output_past_the_window_ends_the_connection():
    def flood(channel):
        message = paramiko.Message()
        message.add_byte(cMSG_CHANNEL_DATA)
        message.add(channel.remote_chanid, bytes(30_000))
        with suppress(OSError, EOFError):
            for _ in range(2 * ssh_limits.MAX_UNREAD // 30_000):
                channel.transport._send_message(message)

    with (
        node_whose_guest(flood) as node,
        connect(node, Instance.of(PREVIEW), Deadline()) as guest,
        pytest.raises(Unavailable, match="more than SSH allows"),
    ):
        guest.run("true", print, Deadline())


@pytest.mark.parametrize("ends", [True, False])
def test_output_that_comes_long_after_the_status_is_read_whole_or_fails(ends):
    channels, heard = [], []

    def late():
        """Stands for the deadline, which is asked between reads. It sends one thing each time."""
        if channels and steps:
            steps.pop(0)(channels[0])
        return False

    steps = [
        lambda channel: channel.send_exit_status(0),
        *[lambda channel: None] * 2,
        lambda channel: channel.sendall(b"the last row"),
        lambda channel: channel.shutdown_write() if ends else channel.transport.close(),
    ]
    with (
        node_whose_guest(channels.append) as node,
        connect(node, Instance.of(PREVIEW), Deadline()) as guest,
        nullcontext() if ends else pytest.raises(Unavailable, match="cut off"),
    ):
        assert guest.read("dump", heard.append, Deadline(late), io.BytesIO()) == 0
    assert heard == [b"the last row"]
