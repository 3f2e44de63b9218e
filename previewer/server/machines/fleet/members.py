"""The server's connection to each node of a fleet, and whether that node answers."""

import asyncio
import logging
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from previewer.common.errors import NodeAway, OtherRelease, PreviewerError, WrongInstallation
from previewer.common.protocol import NodeInfo
from previewer.common.proxy.limits import NODE_SECONDS
from previewer.common.tunnel import Forwarder, Pair, host_and_port, tls_context
from previewer.server.machines.backend import NodeDown
from previewer.server.machines.client import NodeClient
from previewer.server.machines.fleet.authority import Authority
from previewer.server.model import Member

log = logging.getLogger(__name__)

T = TypeVar("T")

# Probes that must fail in a row. One may meet a node that is restarting.
MISSES = 2


@dataclass
class Peer:
    """A member of the fleet, with the connection to it and the results of its probes."""

    member: Member
    client: NodeClient
    forwarder: Forwarder
    listener: asyncio.Server
    info: NodeInfo | None = None
    misses: int = 0
    refusal: WrongInstallation | OtherRelease | None = None
    # Since when its host, which does answer, has had no node that listens.
    closed_since: float | None = None

    @property
    def is_up(self) -> bool:
        return self.misses < MISSES

    @property
    def may_be_restarting(self) -> bool:
        since = self.closed_since
        return since is not None and time.monotonic() < since + NODE_SECONDS


class Members:
    """The fleet's nodes, each behind a local socket that a thread forwards over mutual TLS."""

    def __init__(self, authority: Authority, installation: str) -> None:
        self._installation = installation
        self._folder = tempfile.TemporaryDirectory(prefix="previewer-")
        (own := Path(self._folder.name, "server.pem")).write_text(authority.for_server())
        self._tls = tls_context(ssl.Purpose.SERVER_AUTH, own)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="tunnels", daemon=True).start()
        self._peers: dict[str, Peer] = {}

    def close(self) -> None:
        for peer in self.all():
            self._drop(peer)
        self._folder.cleanup()

    def all(self) -> list[Peer]:
        return list(self._peers.values())

    def up(self) -> list[Peer]:
        return [each for each in self.all() if each.is_up and each.info]

    def client(self, id: str) -> NodeClient:
        peer = self._peers.get(id)
        # This is read first, as a probe that finds the node back changes the two the other way.
        was_restarting = peer and peer.may_be_restarting
        if peer and peer.is_up:
            return peer.client
        if peer and peer.refusal:
            raise NodeDown(peer.refusal.message, peer.refusal.hint)
        if peer and was_restarting:
            raise NodeAway(f"The node {peer.member.name} is not running.", "Try again in a moment.")
        name = f" {peer.member.name}" if peer else ""
        raise NodeDown(f"The node{name} is unreachable.", "Its previews come back with it.")

    def is_draining(self, id: str | None) -> bool:
        return any(each.member.draining for each in self.all() if each.member.id == id)

    def update(self, member: Member) -> None:
        known = self._peers.get(member.id)
        if known and known.member.address == member.address:
            known.member = member
            return
        if known:
            self._drop(known)
        host, port = host_and_port(member.address)

        async def connect() -> Pair:
            try:
                return await asyncio.open_connection(host, port, ssl=self._tls)
            except ConnectionRefusedError:
                peer.closed_since = peer.closed_since or time.monotonic()
                raise

        forwarder = Forwarder(connect)
        path = Path(self._folder.name, f"{member.id}.sock")
        # All the requests that have waited for a node connect at once when it returns.
        listener = self._await(asyncio.start_unix_server(forwarder, path, backlog=socket.SOMAXCONN))
        client = NodeClient(path, member.name, installation=self._installation)
        peer = self._peers[member.id] = Peer(member, client, forwarder, listener)

    def forget(self, id: str) -> None:
        self._drop(self._peers.pop(id))

    def probe(self) -> None:
        """Ask each node whether it is up.

        Nomad is not asked: it may be down or see another network.
        """
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(self._probe, self.all()))

    def _probe(self, peer: Peer) -> None:
        try:
            peer.info, peer.misses, peer.refusal = peer.client.info(), 0, None
            peer.closed_since = None
        except PreviewerError as error:
            refusal = error if isinstance(error, WrongInstallation | OtherRelease) else None
            if refusal and not peer.refusal:
                fields = {"node": peer.member.name, "reason": str(refusal)}
                log.error("a node refuses this server", extra=fields)
            peer.refusal = refusal
            peer.misses += 1
            # A node that is stopping takes no probe, and still lets its requests end.
            if not (peer.is_up or peer.may_be_restarting):
                self._loop.call_soon_threadsafe(peer.forwarder.cut)

    def _drop(self, peer: Peer) -> None:
        self._loop.call_soon_threadsafe(peer.listener.close)
        self._loop.call_soon_threadsafe(peer.forwarder.cut)
        peer.client.close()

    def _await(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
