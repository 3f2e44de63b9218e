"""Many streams over one pair of pipes, which is all that a gVisor checkpoint can reconnect.

A message is one line, `ID KIND BASE64`, so either end can join in the middle of one. The guest runs
this file too, so it imports nothing of previewer.
"""

import asyncio
import binascii
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

CHUNK = 48 * 1024
# Bytes of one stream that may be under way, so a slow reader holds up no other.
WINDOW = 4 * CHUNK
MAX_STREAMS = 1024
# Past this, the other end has stopped reading, and what it asks for is no longer answered.
MAX_UNSENT = 64 * 1024**2

Handler = Callable[[str, str, bytes], None]


@dataclass
class _Stream:
    inbox: asyncio.Queue[bytes] = field(default_factory=asyncio.Queue)
    unwritten: int = 0
    credit: int = WINDOW
    credited: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] = field(init=False)


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._streams: dict[str, _Stream] = {}
        # Streams send in turn, so that a dial or a reset waits behind one chunk, not one of each.
        self._turn = asyncio.Lock()

    @classmethod
    async def over(cls, source: BinaryIO, sink: BinaryIO) -> "tuple[Channel, Callable[[], None]]":
        """Return a channel over the two pipes, and a function that closes them."""
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(2 * CHUNK)
        incoming, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), source
        )
        outgoing, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), sink
        )

        def close() -> None:
            incoming.close()
            if not outgoing.is_closing():
                outgoing.abort()

        return cls(reader, asyncio.StreamWriter(outgoing, protocol, None, loop)), close

    @staticmethod
    def new_id() -> str:
        return os.urandom(8).hex()

    def send(self, id: str, kind: str, data: bytes = b"") -> None:
        transport = self._writer.transport
        if not transport.is_closing() and transport.get_write_buffer_size() < MAX_UNSENT:
            self._writer.write(f"{id} {kind} ".encode() + binascii.b2a_base64(data))

    def end_line(self) -> None:
        """Send a blank line, which ends any that an earlier writer left unfinished."""
        self._writer.write(b" \n")

    async def serve(self, handle: Handler) -> None:
        """Pass on every message that is not part of a stream, until the other end is gone."""
        while not self._reader.at_eof():
            with suppress(ValueError):  # a line that is too long, or makes no sense
                id, kind, data = (await self._reader.readline()).decode("ascii").split(" ")
                self._receive(id[:32], kind, binascii.a2b_base64(data), handle)
            await asyncio.sleep(0)

    def carry(self, id: str, connection: socket.socket) -> None:
        """Join a socket to the other end's with that id, and close it when both are done."""

        def finish(task: asyncio.Task[None]) -> None:
            del self._streams[id]
            if task.cancelled() or task.exception():
                self.send(id, "reset")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.close()

        if len(self._streams) >= MAX_STREAMS:
            self.send(id, "reset")
            connection.close()
            return
        connection.setblocking(False)
        stream = self._streams[id] = _Stream()
        stream.task = asyncio.create_task(self._pump(id, stream, connection))
        stream.task.add_done_callback(finish)

    def reset(self, id: str) -> None:
        if stream := self._streams.get(id):
            self.send(id, "reset")  # now, or the end of its socket could overtake it
            stream.task.cancel()

    async def reset_all(self) -> None:
        tasks = [stream.task for stream in self._streams.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _receive(self, id: str, kind: str, data: bytes, handle: Handler) -> None:
        if (stream := self._streams.get(id)) is None:
            handle(id, kind, data)
        elif kind == "credit":
            stream.credit = min(WINDOW, stream.credit + int(data))
            stream.credited.set()
        elif kind == "data" and stream.unwritten + max(len(data), 1) <= WINDOW + 1:
            stream.unwritten += max(len(data), 1)
            stream.inbox.put_nowait(data)
        else:
            stream.task.cancel()

    async def _pump(self, id: str, stream: _Stream, connection: socket.socket) -> None:
        """Copy between a socket and its stream, both ways. Empty data ends one direction."""
        loop = asyncio.get_running_loop()

        async def outwards() -> None:
            while True:
                while stream.credit <= 0:
                    stream.credited.clear()
                    await stream.credited.wait()
                data = await loop.sock_recv(connection, min(CHUNK, stream.credit))
                stream.credit -= len(data)
                async with self._turn:
                    await self._writer.drain()
                    self.send(id, "data", data)
                if not data:
                    return

        async with asyncio.TaskGroup() as directions:
            sending = directions.create_task(outwards())
            try:
                while data := await stream.inbox.get():
                    await loop.sock_sendall(connection, data)
                    stream.unwritten -= len(data)
                    self.send(id, "credit", b"%d" % len(data))
            except OSError:
                await sending  # the socket has gone, but its last words may not be out yet
                raise
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
