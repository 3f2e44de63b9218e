"""The operations on machines that the node's API offers.

Each operation can be repeated, and a crash at any point is repaired.
"""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from previewer.common.config.addresses import PrivateRange
from previewer.common.errors import Conflict, Invalid, Stopped, Unavailable
from previewer.common.protocol import (
    DISK_ONLY,
    GIB,
    Capture,
    EgressRules,
    Machine,
    Mend,
    NewEgress,
    NewMachine,
    Shape,
    Snapshot,
    Stamp,
    Started,
)
from previewer.node.head_starts import HeadStarts
from previewer.node.runs import Run
from previewer.node.runtimes import Runtime
from previewer.node.runtimes.guest_operations import AGENT_SECONDS
from previewer.node.runtimes.registry import Registry
from previewer.node.sandbox.cgroups import Cgroup
from previewer.node.sandbox.console import Console
from previewer.node.storage import records
from previewer.node.storage.cache import prefetch
from previewer.node.storage.damage import list_sound
from previewer.node.storage.files import reflink_folder, sync_folder
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import (
    CONSOLE,
    GUEST,
    RECORD,
    Image,
    MachineRecord,
    SnapshotRecord,
)
from previewer.node.storage.room import Room
from previewer.node.storage.snapshots import Snapshots
from previewer.node.supervisor import Supervisor

log = logging.getLogger(__name__)

DIAL_SECONDS = 15
# When the node stops, requests get this long to end, and then guests to write their caches.
# With the API's own three, that stays below the 30 s that Nomad allows.
DRAIN_SECONDS, FLUSH_SECONDS = 16, 10


class Machines:
    def __init__(
        self,
        pool: Pool,
        snapshots: Snapshots,
        runtimes: Registry,
        cgroup: Cgroup,
        allow_private: Sequence[PrivateRange],
    ) -> None:
        self._pool = pool
        self._snapshots = snapshots
        self._runtimes = runtimes
        self._room = Room(pool.spare)
        self._supervisor = supervisor = Supervisor(pool, runtimes, cgroup, allow_private)
        self._locks, self._runs = supervisor.locks, supervisor.runs
        self._folder, self._record = supervisor.folder, supervisor.record
        self._head_starts = HeadStarts(supervisor, pool, snapshots)

    @property
    def paused(self) -> bool:
        return self._supervisor.paused

    async def adopt(self) -> None:
        """Take over whatever an earlier node left."""
        strays = self._supervisor.cgroups.strays()
        await asyncio.gather(*(each.destroy() for each in strays), return_exceptions=True)
        ids = [folder.name for folder in self._pool.machines.iterdir()]
        results = await asyncio.gather(*map(self._supervisor.adopt, ids), return_exceptions=True)
        for id, error in zip(ids, results, strict=True):
            if error:
                log.error("a machine was passed over", extra={"machine": id, "reason": str(error)})
        forbidden = [id for id in self._runs if self._runtimes.refusal(self._record(id).runtime)]
        await asyncio.gather(*map(self._retire, forbidden))

    async def release(self) -> None:
        """Let go of every machine. They keep running, unless the host itself is going down."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                for run in list(self._runs.values()):
                    await run.drain()
        await self._supervisor.background.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                await asyncio.gather(*map(self._flush, self._runs), return_exceptions=True)
        while self._runs:
            await self._runs.popitem()[1].release()

    async def set_paused(self, paused: bool) -> None:
        """Pause or resume every guest. A machine that is busy follows at the next call."""
        self._supervisor.paused = paused

        async def follow(id: str, run: Run) -> None:
            if not self._locks[id].locked() and self._runs.get(id) is run:
                async with self._locks[id]:
                    with suppress(Unavailable):
                        await (run.guest.pause() if paused else run.guest.proceed())

        behind = {id: run for id, run in self._runs.items() if run.guest.paused != paused}
        await asyncio.gather(*map(follow, behind, behind.values()))

    def all(self) -> list[Machine]:
        found = list_sound(self._pool, MachineRecord, self._pool.machines)
        return [self._supervisor.observe(folder.name, record) for folder, record in found]

    def get(self, id: str) -> Machine:
        return self._supervisor.observe(id, self._record(id))

    def console(self, id: str) -> str:
        self._record(id)
        return Console(self._folder(id) / CONSOLE).tail()

    async def create(self, id: str, new: NewMachine) -> Started:
        async with self._locks[id]:
            if record := self._supervisor.find(id):
                return await self._supervisor.start(id, record)
            self._pool.require_room()
            if new.spare and (taken := await self._head_starts.take_spare(id, new.spare, new)):
                return taken
            try:
                snapshot = await self._snapshots.copy(
                    new.snapshot, self._folder(id), self._supervisor.shared
                )
                record = MachineRecord.from_snapshot(snapshot, EgressRules(), new.stamp)
                started = await self._supervisor.start(id, record)
                await self._identify(id, new)
                await asyncio.to_thread(record.write, self._folder(id))
            except Exception:
                await self._supervisor.remove(id)
                raise
            return started

    async def start(self, id: str) -> Started:
        async with self._locks[id]:
            return await self._supervisor.start(id, self._record(id))

    async def sleep(self, id: str) -> None:
        async with self._locks[id]:
            if self.get(id).state == "running":
                async with self._room_to_save(id) as room:
                    await self._supervisor.run(id).guest.suspend(room)
                await self._supervisor.stop(id)
                await asyncio.to_thread(sync_folder, self._folder(id))

    async def stop(self, id: str) -> None:
        await self._supervisor.interrupt(id)
        async with self._locks[id]:
            runtime = self._supervisor.runtime(self._record(id))
            await self._supervisor.stop(id)
            await self._head_starts.drop(id)
            await asyncio.to_thread(runtime.drop_memory, self._folder(id) / GUEST)

    async def stamp(self, id: str, stamp: Stamp) -> None:
        async with self._locks[id]:
            if (record := self._record(id)).stamp != stamp:
                record = record.model_copy(update={"stamp": stamp})
                await asyncio.to_thread(record.write, self._folder(id))

    async def mend(self, id: str, known: Mend) -> None:
        """Replace the machine's record if it is damaged, and take over its guest if that runs."""
        async with self._locks[id]:
            if await asyncio.to_thread(records.mend, self._folder(id), known):
                self.all()  # so that it is no longer listed as damaged
                if id not in self._runs:
                    await self._supervisor.adopt(id)

    async def reshape(self, id: str, shape: Shape) -> Started:
        """Start the machine with this shape. A change of shape boots it again from its disk."""
        async with self._locks[id]:
            record = self._record(id)
            _check_reshape(record.shape, shape)
            if shape != record.shape:
                if self.get(id).state == "asleep":
                    await self._supervisor.start(id, record)
                guest = self._supervisor.run(id).guest
                await guest.try_to_flush(AGENT_SECONDS)
                # This fails if it has crashed. The boot would hide that, and the writes it cost.
                await guest.pause()
                await self._supervisor.stop(id)
                record = record.model_copy(update={"shape": shape})
                await asyncio.to_thread(record.write, self._folder(id))
            return await self._supervisor.start(id, record)

    async def capture(self, snapshot_id: str, wanted: Capture) -> Snapshot:
        async with self._locks[id := wanted.machine]:
            if existing := self._snapshots.find(snapshot_id):
                return existing
            record = self._record(id)
            if wanted.use_reserve:
                self._pool.require_any_room()
            else:
                self._pool.require_room()
            # A guest that sleeps wrote its caches before it fell asleep.
            if wanted.disk_only and (run := self._runs.get(id)):
                await run.guest.try_to_flush(AGENT_SECONDS)
            async with self._head_starts.starting(id, wanted.then_restore):
                snapshot = await self._capture(id, snapshot_id, record, disk_only=wanted.disk_only)
            record = record.model_copy(update={"parent": snapshot_id})
            await asyncio.to_thread(record.write, self._folder(id))
            if wanted.warm:
                saved = self._pool.snapshots / snapshot_id / GUEST
                await asyncio.to_thread(
                    prefetch, saved / self._supervisor.runtime(record).memory_file
                )
            return snapshot

    async def restore(self, id: str, snapshot_id: str) -> Started:
        async with self._locks[id]:
            self._supervisor.refuse_while_paused()  # before anything is replaced
            stamp = old.stamp if (old := self._supervisor.find(id)) else Stamp()
            if taken := await self._head_starts.take_for_restore(id, snapshot_id, stamp):
                return taken
            async with self._scratch() as staged:
                snapshot = await self._snapshots.copy(snapshot_id, staged, self._supervisor.shared)
                self._supervisor.check_allowed(snapshot.snapshot.runtime)
                record = MachineRecord.from_snapshot(
                    snapshot, self._supervisor.policy(id).rules, stamp
                )
                try:
                    await self._supervisor.swap_in(id, staged, record)
                finally:
                    await self._supervisor.stop(id)
                started = await self._supervisor.start(id, record)
                await self._runs[id].guest.try_to_reseed()
            return started

    async def copy_whole(self, id: str, target: Path, *, at_rest: bool) -> None:
        """Copy the machine and its record into `target`.

        The copy may use the disk's reserve. With `at_rest`, a machine that runs is refused.
        """
        async with self._locks[id]:
            if at_rest and self.get(id).state == "running":
                raise Conflict(f"Machine {id} is running.", "Put it to sleep first.")
            record = self._record(id)
            self._pool.require_any_room()
            target.mkdir()
            await self._copy(id, record, target)
            await asyncio.to_thread(record.write, target)

    async def set_egress(self, id: str, new: NewEgress) -> None:
        async with self._locks[id]:
            record = self._record(id)
            self._supervisor.policy(id).update(new)
            if run := self._runs.get(id):
                await run.egress.enforce(cut=new.cut)
            if record.egress != new.rules:
                record = record.model_copy(update={"egress": new.rules})
                await asyncio.to_thread(record.write, self._folder(id))

    async def remove(self, id: str) -> None:
        await self._supervisor.interrupt(id)
        async with self._locks[id]:
            await self._supervisor.remove(id)
            await self._head_starts.drop(id)

    async def make_template(
        self, id: str, image: Image, shape: Shape, runtime: Runtime
    ) -> Snapshot:
        """Boot an image in a machine that has no record, and keep only its snapshot."""
        async with self._locks[id]:
            try:
                self._folder(id).mkdir()
                record = MachineRecord(shape=shape, image=image, runtime=runtime.name, parent=None)
                source = self._pool.images / image.hash
                await asyncio.to_thread(runtime.install, source, self._folder(id) / GUEST)
                await self._supervisor.start(id, record)
                await self._runs[id].guest.await_ready()
                return await self._capture(id, id, record)
            finally:
                await self._supervisor.remove(id)

    async def dial(self, id: str, port: int) -> tuple[Run, socket.socket]:
        self._supervisor.refuse_while_paused()
        try:
            async with asyncio.timeout(DIAL_SECONDS):
                # The machine may be starting, or be a clone that still has its parent's identity.
                if id not in self._runs or not (self._folder(id) / RECORD).exists():
                    async with self._locks[id]:
                        self._record(id)
                run = self._supervisor.run(id)
                connection = await run.guest.dial(port)
        except OSError as error:
            raise Unavailable(
                f"Nothing answers on port {port} of machine {id}.",
                "Check that the process is running and listens on that port.",
            ) from error
        if self._runs.get(id) is not run:
            connection.close()
            raise Stopped(f"Machine {id} has just stopped.", "Start it first.")
        return run, connection

    def _room_to_save(self, id: str) -> AbstractAsyncContextManager[int]:
        # gVisor's memory is on the disk twice for a moment.
        return self._room.claim(2 * self._supervisor.cgroups[id].resident_memory())

    async def _identify(self, id: str, new: NewMachine) -> None:
        try:
            await self._runs[id].guest.identify(new.identity)
            self._runs[id].identity = new.identity
        except Unavailable as error:
            raise Unavailable(
                f"A copy could not be given its own keys, so it was removed. {error.message}",
                "What is copied needs a working /usr/bin/perl and sshd. Mend it, or start afresh.",
            ) from error

    async def _flush(self, id: str) -> None:
        async with self._locks[id]:
            await self._supervisor.run(id).guest.try_to_flush(FLUSH_SECONDS)

    async def _capture(
        self, id: str, snapshot_id: str, record: MachineRecord, *, disk_only: bool = False
    ) -> Snapshot:
        async def fill(folder: Path) -> SnapshotRecord:
            pause, runtime = await self._copy(id, record, folder), self._supervisor.runtime(record)
            if disk_only:
                await asyncio.to_thread(runtime.drop_memory, folder / GUEST)
                await asyncio.to_thread(sync_folder, folder / GUEST)
            snapshot = Snapshot(
                id=snapshot_id,
                parent=record.parent,
                shape=record.shape,
                runtime=runtime.name,
                runtime_version=runtime.version,
                created_at=datetime.now(UTC),
                pause_seconds=pause,
                memory_lost=DISK_ONLY if disk_only else runtime.memory_obstacle(folder / GUEST),
                template=record.parent is None,
            )
            return SnapshotRecord(snapshot=snapshot, image=record.image)

        return await self._snapshots.add(snapshot_id, fill)

    async def _copy(self, id: str, record: MachineRecord, target: Path) -> float:
        """Fill a folder with the machine as it is now, and return the pause in seconds."""
        if not self._supervisor.cgroups[id].members():
            await self._supervisor.stop(id)  # it may only just have died
        if run := self._runs.get(id):
            async with self._room_to_save(id) as room:
                pause = await run.guest.capture(target / GUEST, room)
        else:
            pause, source = 0.0, self._folder(id) / GUEST
            shared = self._supervisor.runtime(record).immutable
            await asyncio.to_thread(reflink_folder, source, target / GUEST, shared)
            await asyncio.to_thread(sync_folder, target / GUEST)
        records.copy_names(self._folder(id), target)
        return pause

    async def _retire(self, id: str) -> None:
        """Put a machine to sleep that this node may no longer run, or else cut its power."""
        log.warning("ending a container, which this node may not run", extra={"machine": id})
        try:
            await self.sleep(id)
        except (Unavailable, Stopped, OSError):  # a full disk must not keep the node from starting
            await self.stop(id)

    @asynccontextmanager
    async def _scratch(self) -> AsyncIterator[Path]:
        """Yield a scratch path, whose contents are deleted afterwards in the background."""
        path = self._pool.scratch()
        try:
            yield path
        finally:
            self._supervisor.background.spawn(asyncio.to_thread(self._pool.discard, path))


def _check_reshape(old: Shape, new: Shape) -> None:
    if new.image != old.image:
        raise Invalid("A machine cannot change its image.", "Reset the preview to start afresh.")
    if new.disk < old.disk:
        raise Invalid(
            f"A disk cannot shrink from {old.disk / GIB:g} GiB to {new.disk / GIB:g} GiB.",
            "Keep its size, or reset the preview to start afresh.",
        )
