"""WebSockets, event streams and large bodies."""

import asyncio
import hashlib
import random
import socket
import struct
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web

from previewer.common import hang_ups
from previewer.server.model import now

MIB = 1024 * 1024
BLOCK = random.Random(0).randbytes(MIB)
UPGRADE = ("Connection: keep-alive, Upgrade", "Upgrade: websocket")
SWITCHED = b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


@pytest.fixture(autouse=True)
def preview(rig):
    return rig.add_preview()


GOING_AWAY = b"\x88\x02\x03\xe9"


async def echo(request):
    socket = web.WebSocketResponse(protocols=["chat"], max_msg_size=0)
    await socket.prepare(request)
    async for message in socket:
        if message.data == "bye":
            await socket.close(code=4001, message=b"done")
        else:
            await socket.send_bytes(message.data)
    return socket


def events_from(queue):
    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        while True:
            await response.write(await queue.get())

    return stream


async def blocks_until_stalled(writer, most=256):
    for count in range(most):
        writer.write(BLOCK)
        try:
            await asyncio.wait_for(writer.drain(), 0.3)
        except TimeoutError:
            return count
    return most


async def test_a_websocket_keeps_its_subprotocol_big_messages_and_close_code(rig):
    await rig.guest(echo)
    socket = await rig.client.ws_connect("/", protocols=["other", "chat"], max_msg_size=0)
    assert socket.protocol == "chat"
    await socket.send_bytes(BLOCK * 12)
    assert await socket.receive_bytes() == BLOCK * 12
    await socket.send_str("bye")
    closing = await socket.receive()
    assert (closing.data, closing.extra) == (4001, "done")


async def test_a_clients_close_code_reaches_the_app(rig):
    codes = asyncio.Queue()

    async def listen(request):
        socket = web.WebSocketResponse(autoclose=False)
        await socket.prepare(request)
        codes.put_nowait((await socket.receive()).data)
        return socket

    await rig.guest(listen)
    await (await rig.client.ws_connect("/")).close(code=4002)
    assert await codes.get() == 4002


async def test_bytes_right_behind_the_handshake_are_not_lost(rig):
    await rig.scripted_guest(SWITCHED + b"\x81\x02hi")
    reader, _ = await rig.send("GET / HTTP/1.1", *UPGRADE)
    assert (await reader.read()).endswith(b"\r\n\r\n\x81\x02hi" + GOING_AWAY)


async def test_a_declined_upgrade_is_an_ordinary_response(rig):
    await rig.scripted_guest(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await rig.client.ws_connect("/")


async def test_each_event_arrives_before_the_next_is_sent(rig):
    await rig.guest(events_from(queue := asyncio.Queue()))
    response = await rig.client.get("/")
    for event in (b"data: 1\n\n", b"data: 2\n\n"):
        queue.put_nowait(event)
        assert await response.content.readexactly(len(event)) == event


async def test_a_stream_outlives_every_deadline_until_it_falls_silent(rig, monkeypatch):
    monkeypatch.setattr("previewer.common.proxy.limits.FIRST_BYTE_SECONDS", 0.5)
    monkeypatch.setattr("previewer.common.proxy.limits.SILENCE_SECONDS", 0.5)
    await rig.guest(events_from(queue := asyncio.Queue()))
    response = await rig.client.get("/")
    for _ in range(14):
        await asyncio.sleep(0.05)
        queue.put_nowait(b":\n")
        assert await response.content.readline() == b":\n"
    with pytest.raises(aiohttp.ClientPayloadError):
        await response.read()


async def test_a_silent_websocket_is_closed(rig, monkeypatch):
    monkeypatch.setattr("previewer.common.proxy.limits.SILENCE_SECONDS", 0.1)
    await rig.guest(echo)
    socket = await rig.client.ws_connect("/")
    assert (await socket.receive())[:2] == (aiohttp.WSMsgType.CLOSE, 1001)


async def test_a_preview_does_not_sleep_during_a_stream(rig, preview):
    await rig.guest(events_from(asyncio.Queue()))
    async with rig.client.get("/"):
        assert not rig.gates.hold_if_idle(preview.id, since=now())


async def test_a_push_does_not_wait_for_open_tabs(rig, preview):
    async def serve(request):
        return await (echo if request.path == "/ws" else events_from(asyncio.Queue()))(request)

    await rig.guest(serve)
    socket, events = await rig.client.ws_connect("/ws"), await rig.client.get("/")
    rig.gates.hold(preview.id)
    await asyncio.wait_for(asyncio.to_thread(rig.gates.drain, preview.id, 60), 30)
    assert (await socket.receive())[:2] == (aiohttp.WSMsgType.CLOSE, 1001)
    with pytest.raises(aiohttp.ClientPayloadError):
        await events.read()


@pytest.mark.parametrize("upgrade", [(), UPGRADE])
async def test_a_client_that_hangs_up_frees_the_apps_connection(rig, upgrade):
    ended = asyncio.Event()

    async def converse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(SWITCHED if upgrade else b"HTTP/1.1 200 OK\r\n\r\n")
        await reader.read()
        ended.set()

    await rig.raw_guest(converse)
    reader, writer = await rig.send("GET / HTTP/1.1", *upgrade)
    await reader.readuntil(b"\r\n\r\n")
    writer.close()
    assert await asyncio.wait_for(ended.wait(), 10)


@pytest.mark.parametrize("framing", [{}, {"Content-Length": str(32 * MIB)}])
async def test_large_bodies_arrive_whole_in_both_directions(rig, framing):
    async def mirror(request):
        response = web.StreamResponse(headers=framing)
        await response.prepare(request)
        async for chunk in request.content.iter_any():
            await response.write(chunk)
        return response

    async def upload():
        for _ in range(32):
            yield BLOCK

    await rig.guest(mirror)
    response = await rig.client.put("/", data=upload(), headers=framing)
    assert hashlib.sha256(await response.read()).digest() == hashlib.sha256(BLOCK * 32).digest()


@pytest.mark.parametrize("upgrade", [(), UPGRADE])
async def test_a_client_that_does_not_read_stalls_the_app(rig, upgrade):
    sent = asyncio.Queue()

    async def converse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(SWITCHED if upgrade else b"HTTP/1.1 200 OK\r\n\r\n")
        sent.put_nowait(await blocks_until_stalled(writer))
        writer.transport.abort()

    await rig.raw_guest(converse)
    await rig.send("GET / HTTP/1.1", *upgrade)
    assert await sent.get() < 64, "more than the kernel's socket buffers can hold"


@pytest.mark.parametrize("upgrade", [(), UPGRADE])
async def test_an_app_that_does_not_read_stalls_the_client(rig, upgrade):
    done = asyncio.Event()

    async def converse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(SWITCHED if upgrade else b"")
        await done.wait()

    await rig.raw_guest(converse)
    _, writer = await rig.send("GET / HTTP/1.1", *upgrade or [f"Content-Length: {1024 * MIB}"])
    assert await blocks_until_stalled(writer) < 64, "more than the kernel's socket buffers can hold"
    done.set()


async def test_a_websocket_gets_a_close_frame_when_the_server_stops(rig):
    await rig.guest(echo)
    socket = await rig.client.ws_connect("/")
    await socket.send_bytes(bytes(70_000))
    await socket.receive()
    await asyncio.wait_for(rig.serving.aclose(), 20)
    assert (await socket.receive())[:2] == (aiohttp.WSMsgType.CLOSE, 1001)


async def test_an_upload_that_the_app_does_not_read_ends_when_its_sender_goes(rig, monkeypatch):
    monkeypatch.setattr(hang_ups, "CHECK_SECONDS", 0.01)
    monkeypatch.setattr(hang_ups, "LINGER_SECONDS", 0.01)
    may_close = asyncio.Event()
    await rig.raw_guest(lambda *_: may_close.wait())
    _, writer = await rig.send("POST / HTTP/1.1", f"Content-Length: {1024 * MIB}")
    with suppress(TimeoutError):
        while True:
            writer.write(BLOCK)
            await asyncio.wait_for(writer.drain(), 0.2)
    assert rig.gateway._requests
    reset = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset)
    writer.transport.abort()
    async with asyncio.timeout(30):
        while rig.gateway._requests:
            await asyncio.sleep(0.01)
    may_close.set()
