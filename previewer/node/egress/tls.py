"""TLS towards a guest, with certificates from the authority that it trusts."""

import asyncio
import socket
import ssl
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from previewer.common.certificates import CertificateAuthority
from previewer.node.egress.policy import Policy
from previewer.node.egress.rate_limit import RateLimit

# A new certificate and a handshake take as long as this many lookups.
_COST = 10
# A node that has restarted is told again by the server's next sweep.
_UNTOLD_SECONDS = 15


async def context_for(policy: Policy, limit: RateLimit, *hosts: str) -> ssl.SSLContext:
    """Return a server context with a certificate for these hosts that the guest trusts."""
    await limit.wait(_COST)
    if policy.authority is None:
        with suppress(TimeoutError):
            await asyncio.wait_for(policy.is_told.wait(), _UNTOLD_SECONDS)
    if policy.authority is None:
        raise OSError("The server has not yet sent this node its certificate authority.")
    return _context(policy.authority, hosts)


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


async def accept(guest: socket.socket, tls: ssl.SSLContext | None) -> Stream:
    loop, accepted = asyncio.get_running_loop(), list[Stream]()
    protocol = asyncio.StreamReaderProtocol(
        asyncio.StreamReader(), lambda *pair: accepted.append(Stream(*pair))
    )
    await loop.connect_accepted_socket(lambda: protocol, guest.dup(), ssl=tls)
    return accepted[0]


@lru_cache(256)
def _context(authority: CertificateAuthority, hosts: tuple[str, ...]) -> ssl.SSLContext:
    return authority.server_context(*hosts)
