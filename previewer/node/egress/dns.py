"""A guest's name server. It answers with fake addresses, which tell the proxy the name."""

import asyncio
import re
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address

from dnslib import QTYPE, RCODE, RR, A, DNSError, DNSLabelError, DNSRecord

from previewer.node.egress.fake_addresses import FakeAddresses

RESOLVE_SECONDS = 10

_TTL = 60
HOST_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Their own threads, so that slow names cannot hold up the node's disk work.
_resolvers = ThreadPoolExecutor(32, "resolver")


async def resolve(name: str) -> list[IPv4Address]:
    """The name's real addresses, as the host sees them."""
    async with asyncio.timeout(RESOLVE_SECONDS):
        found = await asyncio.get_running_loop().run_in_executor(
            _resolvers, socket.getaddrinfo, name, None, socket.AF_INET, socket.SOCK_STREAM
        )
    return [IPv4Address(address[0]) for *_, address in found]


async def answer(
    packet: bytes, addresses: FakeAddresses, admit: Callable[[str], bool]
) -> bytes | None:
    """The reply to a query, or None if the packet is not one. Only admitted names are looked up."""
    try:
        query = DNSRecord.parse(packet)
        if query.header.qr or len(query.questions) != 1:
            return None
        reply = query.reply()
        if query.q.qtype == QTYPE.A:
            name = b".".join(query.q.qname.label).decode("latin-1").lower()
            reply.header.rcode = await _outcome(name, admit)
            if reply.header.rcode == RCODE.NOERROR:
                address = str(addresses.address_of(name))
                reply.add_answer(RR(query.q.qname, ttl=_TTL, rdata=A(address)))
        return bytes(reply.pack())
    except (DNSError, DNSLabelError):
        return None


async def _outcome(name: str, admit: Callable[[str], bool]) -> int:
    if not (HOST_NAME.fullmatch(name) and admit(name)):
        return int(RCODE.NXDOMAIN)
    try:
        await resolve(name)
    except OSError as error:
        unknown = error.errno in (socket.EAI_NONAME, socket.EAI_NODATA)
        return int(RCODE.NXDOMAIN if unknown else RCODE.SERVFAIL)
    return int(RCODE.NOERROR)
