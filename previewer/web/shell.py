"""The way into a machine for people: its SSH port, carried over a WebSocket."""

import asyncio
from contextlib import AsyncExitStack, closing, suppress

from aiohttp import WSMsgType, web

from previewer.deploy.keys import public_key
from previewer.guest import SSH_PORT
from previewer.previews.gates import Cut
from previewer.web.auth import CONTEXT, audit, preview_in
from previewer.web.views import KeysView

ADMIT_SECONDS = 600
HEARTBEAT_SECONDS = 30
CHUNK = 256 * 1024

routes = web.RouteTableDef()


@routes.get("/previews/{preview}/ssh/keys")
async def get_keys(request: web.Request) -> web.Response:
    """The keys open nothing by themselves: the tunnel below is the only way to the port."""
    preview = await preview_in(request, "write")
    keys: KeysView = {
        "name": preview.name,
        "host_key": public_key(preview.keys.host_key),
        "private_key": preview.keys.client_key,
    }
    return web.json_response(keys, headers={"Cache-Control": "no-store"})


@routes.get("/previews/{preview}/ssh")
async def tunnel(request: web.Request) -> web.WebSocketResponse:
    context, preview = request.app[CONTEXT], await preview_in(request, "write")
    await audit(request, "shell", preview.name)
    socket = web.WebSocketResponse(heartbeat=HEARTBEAT_SECONDS, compress=False)
    with suppress(Cut, ConnectionError):
        async with AsyncExitStack() as stack:
            admission = context.traffic.admit(preview.id, timeout=ADMIT_SECONDS)
            (await stack.enter_async_context(admission)).mark_endless()
            stream = await context.node.dial_async(preview.id, SSH_PORT)
            reader, writer = await asyncio.open_connection(sock=stream)
            stack.enter_context(closing(writer))
            await socket.prepare(request)
            stack.callback(asyncio.create_task(_from_guest(reader, socket)).cancel)
            async for message in socket:
                if message.type is WSMsgType.BINARY:
                    writer.write(message.data)
                    await writer.drain()
    return socket


async def _from_guest(reader: asyncio.StreamReader, socket: web.WebSocketResponse) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(CHUNK):
            await socket.send_bytes(data)
    await socket.close()
