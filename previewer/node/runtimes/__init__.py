"""The interface between the node and a hypervisor.

Each folder here is a driver. Its `runtime.py` has a function `create`, from a name to a `Runtime`.
"""

import socket
from collections.abc import Callable
from ipaddress import IPv4Network
from pathlib import Path
from typing import NamedTuple, Protocol

from previewer.common.protocol import Identity
from previewer.common.runtimes import RuntimeName
from previewer.node.sandbox import Sandbox

READ_CONSOLE = "Read the machine's console, or redeploy it."
NOT_RUNNING = "The machine was not running."
NO_ROOM_FOR_MEMORY = "The node had too little free disk to save its memory."


class MemoryLost(Exception):
    """The error for saved memory that can never be resumed here. The disk is still good."""


class Defect(NamedTuple):
    """A reason why a runtime's guests would not work on this host, or compute wrong results."""

    problem: str
    remedy: str


class Guest(Protocol):
    """A machine that runs. The node stops it by emptying its cgroup, and then calls `close`.

    Whoever is root in a guest can break anything in it. So only `dial`, `identify`,
    `rename` and `await_ready` may fail for want of its help.
    """

    paused: bool

    async def capture(self, target: Path, room: int) -> float:
        """Save the guest to a folder that `resume` accepts, and return the pause in seconds.

        The guest carries on. Memory that would take over `room` bytes of the disk is left out.
        """

    async def suspend(self, room: int) -> None:
        """Save the guest as `capture` does, but durably in its own folder, and leave it paused."""

    async def pause(self) -> None: ...

    async def proceed(self) -> None: ...

    async def dial(self, port: int) -> socket.socket: ...

    async def await_ready(self) -> None:
        """Wait until the guest could take an identity and its disk is complete, or raise."""

    async def identify(self, identity: Identity) -> None:
        """Give a clone its own identity, durably, and new entropy."""

    async def rename(self, hostname: str) -> None:
        """Give a clone that has waited its host name, and the right time."""

    async def try_to_reseed(self) -> None: ...

    async def try_to_flush(self, seconds: float) -> None:
        """Ask the guest to write its caches to its disk."""

    def has_exited(self) -> bool: ...

    async def exited(self) -> None:
        """Wait until the hypervisor is gone."""

    async def close(self) -> None:
        """Let go of the machine, whether or not it still runs."""


class Runtime(Protocol):
    """A hypervisor's driver, which starts, resumes and adopts guests.

    Its guests have the right time, unless they are broken. After a failure the node stops them.
    What a runtime cannot do is in `previewer/common/runtimes.py`, where the server sees it too.
    """

    @property
    def name(self) -> RuntimeName: ...

    @property
    def version(self) -> str: ...

    @property
    def compatibility(self) -> str:
        """The format of saved memory. Memory saved under another value cannot be resumed."""

    @property
    def fake_network(self) -> IPv4Network:
        """The network of the fake addresses that guests are given for names."""

    @property
    def immutable(self) -> tuple[str, ...]:
        """The files that are only ever replaced whole, so that machines can share them."""

    @property
    def memory_file(self) -> str:
        """The file that holds the pages of saved memory."""

    def host_obstacle(self) -> str | None:
        """Return why this host cannot run the runtime, if that shows without a boot."""

    def boots(self, image: Path) -> bool:
        """Whether a test boot of the image works.

        `auto` asks once, and keeps the answer until the kernel or `version` changes.
        """

    def find_defect(self, build_image: Callable[[], Path]) -> Defect | None:
        """Return a known defect that the runtime shows on this host. Raise if no trial can run."""

    def install(self, image: Path, folder: Path) -> None:
        """Make a folder that `start` accepts."""

    def has_memory(self, folder: Path) -> bool:
        """Whether the folder is that of a sleeping machine.

        For a runtime without "saved memory", that means one that was saved and did not just stop.
        """

    def memory_obstacle(self, folder: Path) -> str | None:
        """Return why a folder that has just been saved holds no memory, or None if it has some."""

    def drop_memory(self, folder: Path) -> None:
        """Durably delete the saved memory of a machine that does not run."""

    async def start(self, sandbox: Sandbox) -> Guest:
        """Boot the disk, dropping any saved memory."""

    async def resume(self, sandbox: Sandbox) -> Guest:
        """Continue from saved memory, which is durably invalidated before the guest runs."""

    async def adopt(self, sandbox: Sandbox) -> Guest:
        """Take over from an earlier node, which may have left the guest paused."""
