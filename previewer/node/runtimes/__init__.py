"""The seam between the node and a hypervisor."""

import socket
from ipaddress import IPv4Network
from pathlib import Path
from typing import Protocol

from previewer.node.sandbox import Sandbox
from previewer.protocol import Identity, RuntimeName


class MemoryLost(Exception):
    """Saved memory can never be resumed here. Its disk is still good."""


class Guest(Protocol):
    """A machine that runs. The node stops it by emptying its cgroup, and then calls `close`."""

    async def capture(self, target: Path) -> float:
        """Make a folder that `resume` accepts, and carry on. Returns the pause in seconds."""

    def save_size(self) -> int:
        """The most disk that `capture` or `suspend` would take now, in bytes."""

    async def suspend(self) -> None:
        """Durably save memory in the machine's own folder, and stay paused."""

    async def pause(self) -> None: ...

    async def proceed(self) -> None: ...

    async def dial(self, port: int) -> socket.socket: ...

    async def identify(self, identity: Identity) -> None:
        """Make a clone its own machine, durably. Includes `reseed`."""

    async def reseed(self) -> None: ...

    async def flush(self) -> None:
        """Have the guest write its caches to its disk."""

    async def exited(self) -> None:
        """Wait until the hypervisor is gone."""

    async def close(self) -> None:
        """Let go of the machine, whether or not it still runs."""


class Runtime(Protocol):
    """Every guest that it returns has the right time. After a failure the node stops it.

    What it cannot do is in `protocol.LACKS`, where the server can see it too.
    """

    @property
    def name(self) -> RuntimeName: ...

    @property
    def version(self) -> str: ...

    @property
    def compatibility(self) -> str:
        """Memory saved under another value cannot be resumed."""

    @property
    def fake_network(self) -> IPv4Network:
        """The addresses that its guests are given for names."""

    def install(self, image: Path, folder: Path) -> None:
        """Make a folder that `start` accepts."""

    def has_memory(self, folder: Path) -> bool: ...

    def drop_memory(self, folder: Path) -> None:
        """Durably delete the saved memory of a machine that does not run."""

    async def start(self, sandbox: Sandbox) -> Guest:
        """Boot the disk, dropping any saved memory."""

    async def resume(self, sandbox: Sandbox) -> Guest:
        """Continue from saved memory, which is durably invalidated before the guest runs."""

    async def adopt(self, sandbox: Sandbox) -> Guest:
        """Take over from an earlier node, which may have left the guest paused."""
