"""Which host a client asks for, by SNI or `Host`. One address can serve many, as at a CDN."""

import asyncio
import re
import socket
import ssl
from contextlib import suppress

MAX_BYTES = 32 * 1024
SECONDS = 30

_HOST_HEADER = re.compile(rb"\nhost:[ \t]*([^\s:]*)", re.IGNORECASE)
_TLS_HANDSHAKE = b"\x16"


async def read_host_names(client: socket.socket) -> tuple[bytes, list[str]]:
    """Its first bytes, and the names in its TLS ClientHello or its first HTTP request."""
    data = b""
    async with asyncio.timeout(SECONDS):
        while (names := named_hosts(data)) is None:
            more = await asyncio.get_running_loop().sock_recv(client, MAX_BYTES - len(data))
            if not more:
                raise OSError("It sent neither a TLS ClientHello nor an HTTP request.")
            data += more
    return data, names


def named_hosts(data: bytes) -> list[str] | None:
    """None until enough has arrived to tell."""
    if data.startswith(_TLS_HANDSHAKE):
        return _server_names(data)
    head, *body = re.split(rb"\n\r?\n", data.lstrip(), maxsplit=1)
    return [name.decode("latin-1") for name in _HOST_HEADER.findall(head)] if body else None


def _server_names(data: bytes) -> list[str] | None:
    heard: list[str | None] = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _, name, __: heard.append(name)
    incoming = ssl.MemoryBIO()
    incoming.write(data)
    # With no certificate the handshake fails, but only after OpenSSL has read the name.
    with suppress(ssl.SSLError):
        try:
            context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
        except ssl.SSLWantReadError:
            if not heard:
                return None
    if not heard:
        # A more lenient server might find a name in it.
        raise OSError("Its TLS ClientHello cannot be read. Use TLS 1.2 or later.")
    return [name for name in heard if name]
