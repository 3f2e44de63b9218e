"""What the server needs of wherever machines run: one node, or a fleet of them.

Every call can be repeated, and has a deadline. One that raises Unavailable may have taken effect.
`tests/support/contract.py` holds each implementation to this.
"""

import socket
from collections.abc import Callable
from typing import Protocol

from previewer.common.errors import Damaged, Unavailable
from previewer.common.protocol import (
    Machine,
    Mend,
    NewEgress,
    NewMachine,
    NodeInfo,
    Shape,
    Snapshot,
    Stamp,
    Started,
)
from previewer.common.runtimes import RuntimeName


class NodeDown(Unavailable):
    """The error for a machine whose node the fleet knows to be unreachable."""


class Backend(Protocol):
    """The calls that look at machines, reach into them and take their snapshots."""

    def info(self) -> NodeInfo: ...

    def template(
        self, shape: Shape, on_progress: Callable[[str], None], runtime: RuntimeName | None = None
    ) -> Snapshot: ...

    def machines(self) -> list[Machine]: ...

    def machine(self, id: str) -> Machine | None: ...

    def stamp(self, id: str, stamp: Stamp) -> None: ...

    def mend(self, id: str, known: Mend) -> None: ...

    def set_egress(self, id: str, new: NewEgress) -> None: ...

    def console(self, id: str) -> str: ...

    def dial(self, id: str, port: int) -> socket.socket: ...

    async def dial_async(self, id: str, port: int) -> socket.socket: ...

    def capture(
        self,
        machine_id: str,
        snapshot_id: str,
        *,
        use_reserve: bool = False,
        disk_only: bool = False,
        warm: bool = False,
        then_restore: str | None = None,
    ) -> Snapshot: ...

    def duplicate(self, source: str, snapshot_id: str) -> Snapshot: ...

    def snapshots(self) -> list[Snapshot]: ...

    def snapshot(self, id: str) -> Snapshot: ...

    def has_snapshot(self, id: str) -> bool: ...

    def remove_snapshot(self, id: str) -> None: ...

    def close(self) -> None: ...


class Driver(Backend, Protocol):
    """A back end that also starts, stops and removes machines. Only `Machines` holds one."""

    def create(self, id: str, new: NewMachine) -> Started: ...

    def start(self, id: str) -> Started: ...

    def sleep(self, id: str) -> None: ...

    def stop(self, id: str) -> None: ...

    def reshape(self, id: str, shape: Shape) -> Started: ...

    def restore(self, machine_id: str, snapshot_id: str) -> Started: ...

    def remove(self, id: str) -> None: ...


def is_cached(backend: Backend, snapshot_id: str) -> bool:
    """Whether a snapshot that can be made again is there. A damaged one is removed."""
    try:
        return backend.has_snapshot(snapshot_id)
    except Damaged:
        backend.remove_snapshot(snapshot_id)
        return False
