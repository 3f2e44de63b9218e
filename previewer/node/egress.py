"""A guest's only way out. The firewall sends its DNS and TCP here, and the node connects for it."""

import asyncio
import logging
import socket
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from ipaddress import IPv4Address

from previewer.config.settings import PrivateRange
from previewer.node import dns, host
from previewer.node.network import DNS_PORT, PROXY_PORT, Network
from previewer.node.policy import permits
from previewer.node.relay import relay
from previewer.node.tasks import Tasks

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256
MAX_LOOKUPS = 8  # at once; more wait their turn
CONNECT_SECONDS = 10
LOG_SECONDS = 1  # at most one refusal of a machine is logged in this time

_SO_ORIGINAL_DST = 80


class Egress:
    def __init__(
        self,
        machine: str,
        network: Network,
        stand_ins: dns.StandIns,
        allow_private: Sequence[PrivateRange],
    ) -> None:
        self._machine = machine
        self._stand_ins = stand_ins
        self._allow_private = allow_private
        self._lookups = asyncio.Semaphore(MAX_LOOKUPS)
        self._quiet_until = 0.0
        self._name_server = network.open_socket(type=socket.SOCK_DGRAM)
        self._name_server.bind(("", DNS_PORT))
        self._listener = network.open_socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        self._listener.bind(("", PROXY_PORT))
        self._listener.listen(MAX_CONNECTIONS)
        self._servers = Tasks()
        self._queries = Tasks()
        self._connections = Tasks()
        self._servers.spawn(self._serve_names())
        self._servers.spawn(self._accept())

    async def close(self) -> None:
        for tasks in (self._servers, self._queries, self._connections):
            await tasks.cancel()
        self._name_server.close()
        self._listener.close()

    async def _serve_names(self) -> None:
        while True:
            packet, sender = await asyncio.get_running_loop().sock_recvfrom(self._name_server, 512)
            if len(self._queries) < MAX_CONNECTIONS:
                self._queries.spawn(self._answer(packet, sender))
            await asyncio.sleep(0)  # a flood must not hold the loop

    async def _answer(self, packet: bytes, sender: tuple[str, int]) -> None:
        async with self._lookups:
            reply = await dns.answer(packet, self._stand_ins)
        if reply:
            with suppress(OSError):
                self._name_server.sendto(reply, sender)

    async def _accept(self) -> None:
        while True:
            try:
                guest, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:
                log.exception("cannot accept from a guest", extra={"machine": self._machine})
                await asyncio.sleep(1)  # until descriptors are free again
                continue
            if len(self._connections) < MAX_CONNECTIONS:
                self._connections.spawn(self._proxy(guest))
            else:
                self._refuse(guest, f"It already has {MAX_CONNECTIONS} connections.")
            await asyncio.sleep(0)

    async def _proxy(self, guest: socket.socket) -> None:
        with guest:
            try:
                original = guest.getsockopt(socket.SOL_IP, _SO_ORIGINAL_DST, 16)
                port, packed = struct.unpack_from("!2xH4s", original)
                upstream = await self._connect(IPv4Address(packed), port)
            except OSError as error:
                self._refuse(guest, str(error))
                return
            with upstream:
                await relay(guest, upstream)

    async def _connect(self, dialled: IPv4Address, port: int) -> socket.socket:
        """Connects to the very address that was judged, so a name cannot change in between."""
        name = self._stand_ins.name_of(dialled) if dialled in dns.STAND_INS else str(dialled)
        if name is None:
            raise OSError(f"{dialled} stands for no name. Look the name up again.")
        addresses = [dialled]
        if dialled in dns.STAND_INS:
            async with self._lookups:
                addresses = await dns.resolve(name)
        problem = "is not public. To allow it, add it to egress.allow_private."
        for address in addresses:
            if permits(address, port, own=host.owns(address), allow_private=self._allow_private):
                try:
                    return await _open(address, port)
                except OSError as error:
                    problem = f"does not answer: {str(error) or 'timed out'}"
        raise OSError(f"{name}:{port} ({addresses[0]}) {problem}")

    def _refuse(self, guest: socket.socket, reason: str) -> None:
        # The handshake is already over, so a reset is the only way to say no.
        guest.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", True, 0))
        guest.close()
        if (now := asyncio.get_running_loop().time()) >= self._quiet_until:
            self._quiet_until = now + LOG_SECONDS
            log.warning("egress refused", extra={"machine": self._machine, "reason": reason})


async def _open(address: IPv4Address, port: int) -> socket.socket:
    with ExitStack() as on_failure:
        upstream = on_failure.enter_context(socket.socket())
        upstream.setblocking(False)
        async with asyncio.timeout(CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(upstream, (str(address), port))
        on_failure.pop_all()
    return upstream
