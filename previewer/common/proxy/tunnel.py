"""A WebSocket after its handshake: bytes in both directions, which the proxy does not read.

So subprotocols, compression, pings and close codes are between the two ends, and a message of any
size passes in bounded memory.
"""

import asyncio
from collections.abc import AsyncIterable, Callable
from contextlib import suppress

from aiohttp import StreamReader, web
from aiohttp.abc import AbstractStreamWriter
from aiohttp.base_protocol import BaseProtocol
from aiohttp.http import StreamWriter

from previewer.common.proxy import limits
from previewer.common.proxy.upstream import Connection


class _Unparsed:
    """A stand-in for aiohttp's WebSocket parser, which passes the bytes on unparsed."""

    def __init__(self, protocol: BaseProtocol) -> None:
        self.reader = StreamReader(protocol, limits.BUFFER_BYTES, loop=asyncio.get_running_loop())

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.reader.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self.reader.feed_eof()


async def copy(
    source: AsyncIterable[bytes], sink: AbstractStreamWriter, on_progress: Callable[[], None]
) -> None:
    """Pass on each piece as it comes, and read no faster than the sink takes it."""
    async for chunk in source:
        on_progress()
        await sink.write(chunk)


async def tunnel(
    request: web.BaseRequest, guest: Connection, on_progress: Callable[[], None]
) -> None:
    """Copy bytes both ways until the guest hangs up.

    When the client hangs up, aiohttp cancels the handler.
    """
    from_client, from_guest = _Unparsed(request.protocol), _Unparsed(guest)
    request.protocol.set_parser(from_client)  # type: ignore[arg-type]
    guest.set_parser(from_guest, from_guest.reader)
    if not guest.connected:
        from_guest.feed_eof()

    async def send() -> None:
        # After a failed write, the guest's last bytes, such as a close code, must still pass.
        with suppress(ConnectionError):
            to_guest = StreamWriter(guest, asyncio.get_running_loop())
            await copy(from_client.reader.iter_any(), to_guest, on_progress)

    sending = asyncio.create_task(send())
    try:
        await copy(from_guest.reader.iter_any(), request.writer, on_progress)
    finally:
        sending.cancel()
