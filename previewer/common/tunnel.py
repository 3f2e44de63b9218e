"""Mutual TLS between the server and a node. Both ends are unix sockets, as on a single host."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path

from previewer.common.hang_ups import RESET_ON_CLOSE, on_hang_up

CONNECT_SECONDS = 5
# A connection to a vanished peer is dropped after this time, even if it is idle.
SILENCE_SECONDS = 30

Pair = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def tls_context(purpose: ssl.Purpose, file: Path) -> ssl.SSLContext:
    """Return a mutual TLS context.

    The file has a key, its certificate and the only trusted authority.
    """
    context = ssl.create_default_context(purpose, cafile=file)
    context.load_cert_chain(file)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


class Forwarder:
    """A server's handler that joins each connection to a new one."""

    def __init__(self, connect: Callable[[], Awaitable[Pair]]) -> None:
        self._connect = connect
        self._clients: set[asyncio.StreamWriter] = set()

    async def __call__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(writer)
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            try:
                far_reader, far_writer = await asyncio.wait_for(self._connect(), CONNECT_SECONDS)
                with closing(far_writer):
                    await _join((reader, writer), (far_reader, far_writer))
            finally:
                self._clients.discard(writer)

    def cut(self) -> None:
        """Abort every open connection."""
        for writer in self._clients:
            writer.transport.abort()


async def _join(one: Pair, other: Pair) -> None:
    """Copy bytes both ways until either direction ends, since asyncio's TLS cannot half-close."""
    for _, writer in (one, other):
        if (end := writer.get_extra_info("socket")) and end.family != socket.AF_UNIX:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, SILENCE_SECONDS // 3)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, SILENCE_SECONDS // 3)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 2)
    copies = [asyncio.create_task(_copy(a[0], b[1])) for a, b in ((one, other), (other, one))]
    if client := one[1].get_extra_info("socket"):
        on_hang_up(client, lambda: _reset(other[1]), during=copies[0])
    try:
        await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for copy in copies:
            copy.cancel()


def _reset(writer: asyncio.StreamWriter) -> None:
    """End a connection in a way that its peer sees even while it reads nothing."""
    if end := writer.get_extra_info("socket"):
        with suppress(OSError):
            end.setsockopt(*RESET_ON_CLOSE)
    writer.transport.abort()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(256 * 1024):
            sink.write(data)
            await sink.drain()
