"""Copying bytes both ways between two sockets, in bounded memory."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

_CHUNK = 64 * 1024


async def relay(
    one: socket.socket, other: socket.socket, watch: Callable[[bytes], None] = lambda data: None
) -> None:
    """Copy bytes until both directions end or either side is reset.

    `watch` sees what `other` sends. The caller closes the sockets.
    """
    for end in (one, other):
        if end.family == socket.AF_INET:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    try:
        async with asyncio.TaskGroup() as pumps:
            pumps.create_task(_pump(one, other, lambda data: None))
            pumps.create_task(_pump(other, one, watch))
    except* OSError:
        pass


async def _pump(source: socket.socket, sink: socket.socket, watch: Callable[[bytes], None]) -> None:
    loop = asyncio.get_running_loop()
    while data := await loop.sock_recv(source, _CHUNK):
        watch(data)
        try:
            await loop.sock_sendall(sink, data)
        except OSError:
            return  # the sink has gone, but its last bytes may still be on their way
        await asyncio.sleep(0)  # neither call above yields while its socket is ready
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
