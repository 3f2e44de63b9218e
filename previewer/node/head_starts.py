"""Machines that are started before they are asked for, and then take another's id.

The server starts a *spare* for the next clone. The node itself starts a checkpoint *ahead* of its
restore, while the machine that it will replace is saved. If neither fits, the caller starts anew.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from previewer.common.errors import PreviewerError, Unavailable
from previewer.common.protocol import EgressRules, NewMachine, Stamp, Started
from previewer.node import host
from previewer.node.runs import Run
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import MachineRecord
from previewer.node.storage.snapshots import Snapshots
from previewer.node.supervisor import Supervisor

log = logging.getLogger(__name__)

# How long after a capture the machine that was started for the next restore is kept.
AHEAD_SECONDS = 10


class HeadStarts:
    """The taking over of spares, and the machines that are started ahead of restores.

    The caller of each public method holds the lock of the machine `id`.
    """

    def __init__(self, supervisor: Supervisor, pool: Pool, snapshots: Snapshots) -> None:
        self._pool = pool
        self._supervisor = supervisor
        self._snapshots = snapshots
        # By id, the machine that was started for that one's next restore.
        self._ahead: dict[str, str] = {}

    async def take_spare(self, id: str, spare: str, new: NewMachine) -> Started | None:
        """Make a running clone the new machine, if it has the right snapshot and keys."""
        async with self._supervisor.locks[spare]:
            run = self._run_from(spare, new.snapshot)
            if not (run and run.identity and run.identity.has_keys_of(new.identity)):
                return None
            try:
                await run.guest.rename(new.identity.hostname)
            except Unavailable:
                return None
            started = await self._supervisor.take_over(id, spare, new.stamp)
        return started.model_copy(update={"was_spare": True})

    @asynccontextmanager
    async def starting(self, id: str, snapshot_id: str | None) -> AsyncIterator[None]:
        """Start a snapshot during the block, under the rules of the machine that it will replace.

        The new machine has no record, so no list shows it and the next node removes it. It reaches
        no other host yet, since the restore may still be refused.
        """
        supervisor = self._supervisor
        if not (snapshot_id and id in supervisor.runs and id not in self._ahead):
            yield
            return
        ahead = self._ahead[id] = f"ahead-{secrets.token_hex(8)}"
        supervisor.hold_for(id, ahead)
        supervisor.background.spawn(self._start(ahead, snapshot_id))
        patience = 0
        try:
            yield
            patience = AHEAD_SECONDS
        finally:
            supervisor.background.spawn(self._expire(id, ahead, patience))

    async def take_for_restore(self, id: str, snapshot_id: str, stamp: Stamp) -> Started | None:
        """Replace the machine with the one that was started ahead, if that is this snapshot's."""
        if ahead := self._ahead.pop(id, None):
            async with self._supervisor.locks[ahead]:
                if self._run_from(ahead, snapshot_id):
                    return await self._supervisor.take_over(id, ahead, stamp)
                await self._supervisor.remove(ahead)
        return None

    async def drop(self, id: str) -> None:
        """Remove the machine that was started ahead for this one, if there is one."""
        if ahead := self._ahead.get(id):
            await self._supervisor.interrupt(ahead)
            await self._expire(id, ahead, 0)

    async def _start(self, id: str, snapshot_id: str) -> None:
        supervisor = self._supervisor
        async with supervisor.locks[id]:
            try:
                # The server's budget does not count this machine, so the host must have plenty.
                if host.memory()[1] < 2 * self._snapshots.get(snapshot_id).shape.memory:
                    return
                self._pool.require_room()
                saved = await self._snapshots.copy(
                    snapshot_id, supervisor.folder(id), supervisor.shared
                )
                await supervisor.start(
                    id, MachineRecord.from_snapshot(saved, EgressRules(), Stamp())
                )
                await supervisor.run(id).guest.try_to_reseed()
            except (PreviewerError, OSError) as error:
                log.warning("a snapshot was not started ahead", extra={"reason": str(error)})

    async def _expire(self, id: str, ahead: str, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if self._ahead.get(id) == ahead:
            del self._ahead[id]
        async with self._supervisor.locks[ahead]:
            await self._supervisor.remove(ahead)

    def _run_from(self, id: str, snapshot_id: str) -> Run | None:
        """Return the machine's run, if that began from the snapshot and is going on."""
        run = self._supervisor.runs.get(id)
        if run is None or run.guest.paused or run.guest.has_exited():
            return None
        return run if run.record.parent == snapshot_id else None
