"""Each hop between a visitor and an app lets go of an unread upload whose sender has gone."""

import asyncio
import os
import select
import socket
import ssl
from contextlib import AsyncExitStack, closing, suppress
from types import SimpleNamespace

import pytest

from previewer.common import hang_ups
from previewer.common.tunnel import Forwarder, tls_context
from previewer.node.runs import Run
from previewer.node.runtimes.gvisor.channel import CHUNK, Channel
from previewer.node.runtimes.gvisor.link import Link
from previewer.server.machines.fleet.authority import Authority


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(hang_ups, "CHECK_SECONDS", 0.01)
    monkeypatch.setattr(hang_ups, "LINGER_SECONDS", 0.01)


async def stall_and_close(sender):
    sender.setblocking(False)
    with sender, suppress(TimeoutError):
        while True:
            async with asyncio.timeout(0.1):
                await asyncio.get_running_loop().sock_sendall(sender, bytes(2**18))


async def await_hang_up(app):
    (watch := select.poll()).register(app, 0)
    with app:
        assert await asyncio.to_thread(watch.poll, 30_000)


def pair():
    ends = socket.socketpair()
    for each in ends:
        each.setblocking(False)
    return ends


def pipe():
    return [os.fdopen(fd, mode, 0) for fd, mode in zip(os.pipe(), ("rb", "wb"), strict=True)]


async def test_the_nodes_relay():
    (sender, client), (guest, app) = pair(), pair()
    Run(None, SimpleNamespace(egress=None), None, AsyncExitStack()).relay(client, guest)
    await stall_and_close(sender)
    await await_hang_up(app)


async def test_the_channel_of_gvisor():
    (inwards, to_guest), (from_guest, outwards), (carried, app) = pipe(), pipe(), pair()
    guest, close_pipes = await Channel.over(inwards, outwards)

    def accept(id, kind, _):
        if kind == "dial":
            guest.send(id, "done")
            guest.carry(id, carried)

    serving = asyncio.create_task(guest.serve(accept))
    link = Link(*await Channel.over(from_guest, to_guest), None)
    await stall_and_close(await link.dial(80))
    await await_hang_up(app)
    await link.close()
    await serving
    close_pipes()


async def test_many_busy_streams_leave_the_channel_free_for_a_dial_or_a_reset():
    (unread, sink), (source, unwritten) = pipe(), pipe()
    channel, close_pipes = await Channel.over(source, sink)
    with unread, unwritten:
        for number in range(50):
            sender, carried = pair()
            with sender:
                sender.send(bytes(CHUNK))
            channel.carry(str(number), carried)
        await asyncio.sleep(0.05)
        assert channel._writer.transport.get_write_buffer_size() < 4 * CHUNK
        await channel.reset_all()
        close_pipes()


async def test_both_ends_of_a_fleets_tunnel(tmp_path):
    authority = Authority(tmp_path / "key")
    (tmp_path / "node.pem").write_text(authority.for_node("127.0.0.1"))
    (tmp_path / "server.pem").write_text(authority.for_server())
    serving = tls_context(ssl.Purpose.CLIENT_AUTH, tmp_path / "node.pem")
    calling = tls_context(ssl.Purpose.SERVER_AUTH, tmp_path / "server.pem")
    (sender, near), (far, app) = pair(), pair()
    at_node = Forwarder(lambda: asyncio.open_unix_connection(sock=far))
    with closing(await asyncio.start_server(at_node, "127.0.0.1", 0, ssl=serving)) as node:
        address = node.sockets[0].getsockname()
        at_server = Forwarder(lambda: asyncio.open_connection(*address, ssl=calling))
        joined = asyncio.create_task(at_server(*await asyncio.open_unix_connection(sock=near)))
        await stall_and_close(sender)
        await await_hang_up(app)
        await joined
