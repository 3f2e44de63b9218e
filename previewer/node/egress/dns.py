"""A guest's name server. It answers with fake addresses, which tell the proxy the name."""

import asyncio
import re
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address

from dnslib import QTYPE, RCODE, RR, A, DNSError, DNSLabelError, DNSRecord

from previewer.node.egress.fake_addresses import FakeAddresses

MAX_LOOKUPS = 8  # at once; more wait their turn
RESOLVE_SECONDS = 10

_TTL = 60
HOST_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_ONE_QUESTION = b"\0\1"


class Resolver:
    """Each machine has its own threads, so that its slow names hold up nobody else's."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_LOOKUPS, "resolver")
        self._turns = asyncio.Semaphore(MAX_LOOKUPS)

    async def resolve(self, name: str) -> list[IPv4Address]:
        """The name's real addresses, as the host sees them."""
        async with self._turns, asyncio.timeout(RESOLVE_SECONDS):
            found = await asyncio.get_running_loop().run_in_executor(
                self._threads, socket.getaddrinfo, name, None, socket.AF_INET, socket.SOCK_STREAM
            )
        return [IPv4Address(address[0]) for *_, address in found]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


async def answer(
    packet: bytes, addresses: FakeAddresses, resolver: Resolver, admit: Callable[[str], bool]
) -> bytes | None:
    """The reply to a query, or None if the packet is not one. Only admitted names are looked up."""
    if packet[4:6] != _ONE_QUESTION:
        return None
    try:
        # The other sections are declared empty: nothing here needs them, and they can be costly.
        query = DNSRecord.parse(packet[:6] + bytes(6) + packet[12:])
        if query.header.qr:
            return None
        reply = query.reply()
        if query.q.qtype == QTYPE.A:
            name = b".".join(query.q.qname.label).decode("latin-1").lower()
            reply.header.rcode = await _outcome(name, resolver, admit)
            if reply.header.rcode == RCODE.NOERROR:
                address = str(await addresses.address_of(name))
                reply.add_answer(RR(query.q.qname, ttl=_TTL, rdata=A(address)))
        return bytes(reply.pack())
    except (DNSError, DNSLabelError):
        return None


async def _outcome(name: str, resolver: Resolver, admit: Callable[[str], bool]) -> int:
    if not (HOST_NAME.fullmatch(name) and admit(name)):
        return int(RCODE.NXDOMAIN)
    try:
        await resolver.resolve(name)
    except OSError as error:
        unknown = error.errno in (socket.EAI_NONAME, socket.EAI_NODATA)
        return int(RCODE.NXDOMAIN if unknown else RCODE.SERVFAIL)
    return int(RCODE.NOERROR)
