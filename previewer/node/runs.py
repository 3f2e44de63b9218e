"""What the node holds for a machine while it runs."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from ipaddress import IPv4Network
from pathlib import Path

from previewer.common.hang_ups import on_hang_up
from previewer.common.protocol import Identity, Machine, Started
from previewer.node.egress.fake_addresses import FakeAddresses
from previewer.node.egress.policy import Policy
from previewer.node.egress.proxy import Proxy
from previewer.node.relay import relay
from previewer.node.runtimes import Guest
from previewer.node.sandbox import Sandbox
from previewer.node.sandbox.cgroups import Cgroup
from previewer.node.sandbox.console import Console
from previewer.node.sandbox.network import Network
from previewer.node.storage.records import CONSOLE, GUEST, NAMES, MachineRecord
from previewer.node.tasks import Tasks

Entry = Callable[[Sandbox], Awaitable[Guest]]  # a runtime's start, resume or adopt
# How a guest begins SSH, a WebSocket or a stream of events.
_ENDLESS = re.compile(
    rb"SSH-|HTTP/1\.. (101|.{0,4000}?content-type: *(text/event-stream|multipart/x-mixed))",
    re.IGNORECASE | re.DOTALL,
)


class Run:
    """A running machine's guest, egress proxy and relayed connections."""

    def __init__(
        self, guest: Guest, sandbox: Sandbox, record: MachineRecord, resources: AsyncExitStack
    ) -> None:
        self.guest = guest
        self.egress = sandbox.egress
        # How the run began: with which record, whether from the disk alone, and as whose clone.
        self.record = record
        self.booted = False
        self.memory_lost: str | None = None
        self.identity: Identity | None = None
        self._sandbox = sandbox
        self._resources = resources
        self._relays = Tasks()
        self._finite: set[asyncio.Future[None]] = set()

    @classmethod
    async def begin(
        cls,
        entry: Entry,
        folder: Path,
        record: MachineRecord,
        cgroup: Cgroup,
        policy: Policy,
        fake_network: IPv4Network,
        *,
        held: bool,
    ) -> "Run":
        """Start the guest. If it is `held`, its connections to other hosts wait until `move`."""
        async with AsyncExitStack() as resources:
            members = cgroup.host_members()
            network = Network.of_process(members[0]) if members else Network.create()
            resources.callback(network.close)
            egress = Proxy(folder.name, FakeAddresses(folder / NAMES, fake_network), policy)
            resources.push_async_callback(egress.close)
            if held:
                egress.is_open.clear()
            console = Console(folder / CONSOLE)
            sandbox = Sandbox(folder / GUEST, record.hardware, cgroup, network, egress, console)
            guest = await entry(sandbox)
            resources.push_async_callback(guest.close)
            egress.dial = guest.dial
            return cls(guest, sandbox, record, resources.pop_all())

    def started(self, machine: Machine) -> Started:
        return Started(machine=machine, booted=self.booted, memory_lost=self.memory_lost)

    def move(self, folder: Path) -> None:
        """Follow the machine's folder to its new name."""
        self._sandbox.folder = folder / GUEST
        self._sandbox.console.file = folder / CONSOLE
        self.egress.machine, self.egress.addresses.file = folder.name, folder / NAMES
        self.egress.is_open.set()

    def relay(self, client: socket.socket, guest: socket.socket) -> None:
        """Join two sockets until they finish, the client goes or the run ends, and close them."""

        finite: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._finite.add(finite)

        def stop_awaiting() -> None:
            if finite in self._finite:
                self._finite.remove(finite)
                finite.set_result(None)

        def watch(data: bytes) -> None:
            if _ENDLESS.match(data):
                stop_awaiting()

        def close(_: object) -> None:
            stop_awaiting()
            client.close()
            guest.close()

        relaying = self._relays.spawn(relay(client, guest, watch))
        relaying.add_done_callback(close)
        on_hang_up(client, relaying.cancel, during=relaying)

    async def drain(self) -> None:
        """Wait until the server has closed each connection but shells and endless streams.

        It uses a connection only for a few seconds, and then asks for a new one.
        """
        if self._finite:
            await asyncio.wait(set(self._finite))

    async def release(self) -> None:
        """Let go of the machine without stopping it."""
        await self._relays.cancel()
        await self._resources.aclose()
