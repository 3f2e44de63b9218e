"""A WebSocket after its handshake: bytes in both directions, of which the proxy reads only lengths.

So subprotocols, compression, pings and close codes are between the two ends, and a message of any
size passes in bounded memory.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress

from aiohttp import StreamReader, web
from aiohttp.abc import AbstractStreamWriter
from aiohttp.base_protocol import BaseProtocol
from aiohttp.http import StreamWriter
from websockets.frames import Close, CloseCode, Frame, Opcode

from previewer.common.proxy import limits
from previewer.common.proxy.upstream import Connection

_LENGTH_BYTES = {126: 2, 127: 8}
_GOING_AWAY = Frame(Opcode.CLOSE, Close(CloseCode.GOING_AWAY, "").serialize()).serialize(mask=False)


class _Unparsed:
    """A stand-in for aiohttp's WebSocket parser, which passes the bytes on unparsed."""

    def __init__(self, protocol: BaseProtocol) -> None:
        self.reader = StreamReader(protocol, limits.BUFFER_BYTES, loop=asyncio.get_running_loop())

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.reader.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self.reader.feed_eof()


class _Frames:
    """The place in a server's stream of frames, so that one more can be put between two."""

    def __init__(self) -> None:
        self._head, self._left, self._has_closed = b"", 0, False

    @property
    def may_close(self) -> bool:
        return not (self._head or self._left or self._has_closed)

    async def follow(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            data, at = self._head + chunk, self._left
            while at + 2 <= len(data):
                size = data[at + 1] & 0x7F
                end = at + 2 + _LENGTH_BYTES.get(size, 0)
                if end > len(data):
                    break
                self._has_closed |= data[at] & 0x0F == Opcode.CLOSE
                at = end + (int.from_bytes(data[at + 2 : end]) if size in _LENGTH_BYTES else size)
            self._head, self._left = data[at:], max(0, at - len(data))
            yield chunk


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

    sending, frames = asyncio.create_task(send()), _Frames()
    try:
        await copy(frames.follow(from_guest.reader.iter_any()), request.writer, on_progress)
    finally:
        sending.cancel()
        if frames.may_close and (transport := request.transport) and not transport.is_closing():
            transport.write(_GOING_AWAY)
