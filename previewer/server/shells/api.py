"""The way into a machine for people: its SSH port, carried over a WebSocket."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from aiohttp import WSMsgType, web
from typing_extensions import TypedDict

from previewer.common.errors import Forbidden, Unauthorized
from previewer.common.guest import SSH_PORT
from previewer.server.machines.backend import Backend
from previewer.server.machines.gates import Cut, Refused
from previewer.server.machines.keys import public_key
from previewer.server.shells.sessions import HEARTBEAT_SECONDS, Shells, close_with
from previewer.server.web.access import Access, Writable
from previewer.server.web.routing import Routes

CHUNK = 256 * 1024

routes = Routes()


class KeysJson(TypedDict):
    name: str
    host_key: str
    private_key: str


@routes.get("/previews/{preview}/ssh/keys", scope="exec")
async def get_keys(preview: Writable) -> KeysJson:
    """Get a machine's SSH keys.

    They open nothing by themselves: the WebSocket is the only way to the port.
    """
    return KeysJson(
        name=preview.name,
        host_key=public_key(preview.keys.host_key),
        private_key=preview.keys.client_key,
    )


@routes.get("/previews/{preview}/ssh", status=101, scope="exec")
async def tunnel(
    request: web.Request,
    preview: Writable,
    access: Access,
    shells: Shells,
    backend: Backend,
) -> web.WebSocketResponse:
    """Open a WebSocket to a machine's SSH port.

    It is closed with the code 1012 if the preview changes, fails or is removed, and with 1008 if
    the caller loses access. The close message says why.
    """
    await access.audit("shell", preview.name)
    socket = web.WebSocketResponse(heartbeat=HEARTBEAT_SECONDS, compress=False)
    with suppress(ConnectionError):
        try:
            async with shells.inside(preview, socket):
                stream = await backend.dial_async(preview.id, SSH_PORT)
                reader, writer = await asyncio.open_connection(sock=stream)
                with closing(writer):
                    await socket.prepare(request)
                    await _relay(socket, reader, writer, partial(access.require_kept, preview))
        except (Cut, Refused) as error:
            await socket.prepare(request)
            await close_with(socket, error)
        except (Unauthorized, Forbidden) as error:
            if not socket.prepared:
                raise
            await close_with(socket, error)
    return socket


async def _relay(
    socket: web.WebSocketResponse,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    check: Callable[[], None],
) -> None:
    from_guest = asyncio.create_task(_from_guest(reader, socket, check))
    try:
        async for message in socket:
            if message.type is WSMsgType.BINARY:
                writer.write(message.data)
                await writer.drain()
    finally:
        from_guest.cancel()


async def _from_guest(
    reader: asyncio.StreamReader, socket: web.WebSocketResponse, check: Callable[[], None]
) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(CHUNK):
            try:
                check()
            except Forbidden:
                # Nothing more may be sent. The shell's next check closes it, and says why.
                return
            await socket.send_bytes(data)
    await socket.close()
