"""A guest's name server. It answers with stand-in addresses, which tell the proxy the name."""

import asyncio
import re
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Literal

from dnslib import QTYPE, RCODE, RR, A, DNSError, DNSLabelError, DNSRecord
from pydantic import BaseModel, ValidationError

MAX_NAMES = 1024
RESOLVE_SECONDS = 10

_TTL = 60
HOST_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Their own threads, so that slow names cannot hold up the node's disk work.
_resolvers = ThreadPoolExecutor(32, "resolver")


class _Table(BaseModel):
    format: Literal[1] = 1
    issued: int = 0
    names: dict[str, int] = {}  # offsets into the network, least recently asked for first


class StandIns:
    """A machine's names. A guest remembers their addresses, so snapshots keep this file."""

    def __init__(self, file: Path, network: IPv4Network) -> None:
        self.network = network
        self._file = file
        try:
            self._table = _Table.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError):  # a running guest's copy is not synced
            self._table = _Table()

    def address_of(self, name: str) -> IPv4Address:
        names = self._table.names
        if name in names:
            names[name] = names.pop(name)
        else:
            if len(names) >= MAX_NAMES:
                del names[next(iter(names))]
            names[name] = self._unused_offset()
            partial = self._file.with_suffix(".partial")
            partial.write_text(self._table.model_dump_json())
            partial.rename(self._file)
        return self.network[names[name]]

    def name_of(self, address: IPv4Address) -> str | None:
        wanted = int(address) - int(self.network[0])
        return next((name for name, offset in self._table.names.items() if offset == wanted), None)

    def _unused_offset(self) -> int:
        """Counts upwards, so that a forgotten address does not soon mean another name."""
        taken = set(self._table.names.values())
        while True:
            offset = 1 + self._table.issued % (self.network.num_addresses - 2)
            self._table.issued += 1
            if offset not in taken:
                return offset


async def resolve(name: str) -> list[IPv4Address]:
    """The name's real addresses, as the host sees them."""
    async with asyncio.timeout(RESOLVE_SECONDS):
        found = await asyncio.get_running_loop().run_in_executor(
            _resolvers, socket.getaddrinfo, name, None, socket.AF_INET, socket.SOCK_STREAM
        )
    return [IPv4Address(address[0]) for *_, address in found]


async def answer(packet: bytes, stand_ins: StandIns, admit: Callable[[str], bool]) -> bytes | None:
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
                address = str(stand_ins.address_of(name))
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
