"""The listeners to which the firewall of a machine's namespace sends its guest's DNS and TCP."""

import asyncio
import logging
import socket
import struct
from functools import partial
from ipaddress import IPv4Address, IPv4Network

from previewer.common.hang_ups import RESET_ON_CLOSE
from previewer.node.egress.proxy import MAX_CONNECTIONS, Proxy
from previewer.node.sandbox.network import DNS_PORT, PROXY_PORT, Network
from previewer.node.tasks import Tasks

log = logging.getLogger(__name__)

FAKE_NETWORK = IPv4Network("198.18.0.0/15")

_SO_ORIGINAL_DST = 80


class Interception:
    def __init__(self, network: Network, egress: Proxy) -> None:
        self._egress = egress
        self._name_server = network.open_socket(type=socket.SOCK_DGRAM)
        self._name_server.bind(("", DNS_PORT))
        self._listener = network.open_socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        self._listener.bind(("", PROXY_PORT))
        self._listener.listen(MAX_CONNECTIONS)
        self._servers = Tasks()
        self._servers.spawn(self._serve_names())
        self._servers.spawn(self._accept())

    async def close(self) -> None:
        await self._servers.cancel()
        self._name_server.close()
        self._listener.close()

    async def _serve_names(self) -> None:
        while True:
            packet, sender = await asyncio.get_running_loop().sock_recvfrom(self._name_server, 512)
            self._egress.look_up(packet, partial(self._reply, sender))
            await asyncio.sleep(0)  # a flood must not hold the loop

    def _reply(self, sender: tuple[str, int], answer: bytes) -> None:
        self._name_server.sendto(answer, sender)

    async def _accept(self) -> None:
        while True:
            try:
                guest, _ = await asyncio.get_running_loop().sock_accept(self._listener)
                original = guest.getsockopt(socket.SOL_IP, _SO_ORIGINAL_DST, 16)
            except OSError as error:
                log.warning("cannot accept from a guest", extra={"reason": str(error)})
                await asyncio.sleep(1)  # until descriptors are free again
                continue
            port, address = struct.unpack_from("!2xH4s", original)
            reset = partial(guest.setsockopt, *RESET_ON_CLOSE)
            self._egress.take(guest, IPv4Address(address), port, reset)
            await asyncio.sleep(0)
