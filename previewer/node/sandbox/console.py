"""What a guest and its hypervisor print, kept in a file of bounded size."""

import asyncio
import socket
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

TAIL = 64 * 1024
LAST_LINES = 8  # that an error quotes


class Console:
    def __init__(self, file: Path) -> None:
        self.file = file

    def tail(self) -> str:
        try:
            return self.file.read_bytes()[-TAIL:].decode(errors="replace")
        except FileNotFoundError:
            return ""

    def last_lines(self) -> str:
        return "\n".join(self.tail()[-2000:].splitlines()[-LAST_LINES:])

    def write(self, data: bytes) -> None:
        with self.file.open("ab") as file:
            file.write(data)
            size = file.tell()
        if size > 2 * TAIL:
            self.file.write_bytes(self.file.read_bytes()[-TAIL:])

    async def record(self, source: socket.socket | BinaryIO) -> None:
        """Keep what arrives until the other end closes, and then close this one."""
        reader, loop = asyncio.StreamReader(), asyncio.get_running_loop()
        protocol = partial(asyncio.StreamReaderProtocol, reader)
        with source:
            # Read as a pipe, a socket that is reset would be logged as a fault of ours.
            transport, _ = await (
                loop.create_unix_connection(protocol, sock=source)
                if isinstance(source, socket.socket)
                else loop.connect_read_pipe(protocol, source)
            )
            with closing(transport), suppress(ConnectionError):
                while data := await reader.read(TAIL):
                    with suppress(OSError):  # a full disk must not look like the guest's end
                        self.write(data)
                    await asyncio.sleep(0)
