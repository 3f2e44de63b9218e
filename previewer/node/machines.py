"""The lifecycle of machines.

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
from previewer.common.errors import Conflict, Invalid, NoRoom, NotFound, Stopped, Unavailable
from previewer.common.protocol import (
    DISK_ONLY,
    GIB,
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
from previewer.common.runtimes import RuntimeName, has
from previewer.node.egress.policy import Policy
from previewer.node.locks import Locks
from previewer.node.runs import Entry, Run
from previewer.node.runtimes import MemoryLost, Runtime
from previewer.node.runtimes.guest_operations import AGENT_SECONDS
from previewer.node.runtimes.registry import Registry
from previewer.node.sandbox.cgroups import HYPERVISOR_MEMORY, Cgroup
from previewer.node.sandbox.console import Console
from previewer.node.storage import records
from previewer.node.storage.cache import prefetch
from previewer.node.storage.damage import list_sound
from previewer.node.storage.files import exchange, reflink_folder, sync, sync_folder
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
from previewer.node.tasks import Tasks

log = logging.getLogger(__name__)

DIAL_SECONDS = 15
# When the node stops, requests get this long to end, and then guests to write their caches.
# With the API's own three, that stays below the 30 s that Nomad allows.
DRAIN_SECONDS, FLUSH_SECONDS = 16, 10
MEMORY_CHECK_SECONDS = 1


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
        self._cgroup = cgroup
        self._allow_private = allow_private
        self._locks = Locks()
        self._room = Room(pool.spare)
        self._runs: dict[str, Run] = {}
        self._policies: dict[str, Policy] = {}
        self._out_of_memory: set[str] = set()
        self._background = Tasks()
        self.paused = False

    async def adopt(self) -> None:
        """Take over whatever an earlier node left."""
        ids = {folder.name for folder in self._pool.machines.iterdir()} | self._cgroup.children()
        results = await asyncio.gather(*map(self._adopt, ids), return_exceptions=True)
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
        await self._background.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                await asyncio.gather(*map(self._flush, self._runs), return_exceptions=True)
        while self._runs:
            await self._runs.popitem()[1].release()

    async def set_paused(self, paused: bool) -> None:
        """Pause or resume every guest. A machine that is busy follows at the next call."""
        self.paused = paused

        async def follow(id: str, run: Run) -> None:
            if not self._locks[id].locked() and self._runs.get(id) is run:
                async with self._locks[id]:
                    with suppress(Unavailable):
                        await (run.guest.pause() if paused else run.guest.proceed())

        behind = {id: run for id, run in self._runs.items() if run.guest.paused != paused}
        await asyncio.gather(*map(follow, behind, behind.values()))

    def all(self) -> list[Machine]:
        found = list_sound(self._pool, MachineRecord, self._pool.machines)
        # Most machines sleep and have no cgroup, which one look shows for all of them.
        cgroups = self._cgroup.children()
        return [self._observe(f.name, record, has_cgroup=f.name in cgroups) for f, record in found]

    def get(self, id: str) -> Machine:
        return self._observe(id, self._record(id))

    def console(self, id: str) -> str:
        self._record(id)
        return Console(self._folder(id) / CONSOLE).tail()

    async def create(self, id: str, new: NewMachine) -> Started:
        async with self._locks[id]:
            if record := self._find(id):
                return await self._start(id, record)
            self._pool.require_room()
            try:
                snapshot = await self._snapshots.copy(new.snapshot, self._folder(id), self._shared)
                record = MachineRecord.from_snapshot(snapshot, EgressRules(), new.stamp)
                started = await self._start(id, record)
                await self._identify(id, new)
                await asyncio.to_thread(record.write, self._folder(id))
            except Exception:
                await self._remove(id)
                raise
            return started

    async def start(self, id: str) -> Started:
        async with self._locks[id]:
            return await self._start(id, self._record(id))

    async def sleep(self, id: str) -> None:
        async with self._locks[id]:
            if self.get(id).state == "running":
                async with self._room_to_save(id) as room:
                    await self._run(id).guest.suspend(room)
                await self._stop(id)
                await asyncio.to_thread(sync_folder, self._folder(id))

    async def stop(self, id: str) -> None:
        await self._interrupt(id)
        async with self._locks[id]:
            runtime = self._runtime(self._record(id))
            await self._stop(id)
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
                    await self._adopt(id)

    async def reshape(self, id: str, shape: Shape) -> Started:
        """Start the machine with this shape. A change of shape boots it again from its disk."""
        async with self._locks[id]:
            record = self._record(id)
            _check_reshape(record.shape, shape)
            if shape != record.shape:
                if self.get(id).state != "stopped":
                    await self._start(id, record)
                    await self._runs[id].guest.try_to_flush(AGENT_SECONDS)
                await self._stop(id)
                record = record.model_copy(update={"shape": shape})
                await asyncio.to_thread(record.write, self._folder(id))
            return await self._start(id, record)

    async def capture(
        self, id: str, snapshot_id: str, *, use_reserve: bool, disk_only: bool, warm: bool
    ) -> Snapshot:
        async with self._locks[id]:
            if existing := self._snapshots.find(snapshot_id):
                return existing
            record = self._record(id)
            if use_reserve:
                self._pool.require_any_room()
            else:
                self._pool.require_room()
            # A guest that sleeps wrote its caches before it fell asleep.
            if disk_only and (run := self._runs.get(id)):
                await run.guest.try_to_flush(AGENT_SECONDS)
            snapshot = await self._capture(id, snapshot_id, record, disk_only=disk_only)
            record = record.model_copy(update={"parent": snapshot_id})
            await asyncio.to_thread(record.write, self._folder(id))
            if warm:
                saved = self._pool.snapshots / snapshot_id / GUEST
                await asyncio.to_thread(prefetch, saved / self._runtime(record).memory_file)
            return snapshot

    async def restore(self, id: str, snapshot_id: str) -> Started:
        async with self._locks[id]:
            self._refuse_while_paused()  # before anything is replaced
            folder = self._folder(id)
            async with self._scratch() as staged:
                snapshot = await self._snapshots.copy(snapshot_id, staged, self._shared)
                self._check_allowed(snapshot.snapshot.runtime)
                stamp = old.stamp if (old := self._find(id)) else Stamp()
                record = MachineRecord.from_snapshot(snapshot, self._policy(id).rules, stamp)
                await asyncio.to_thread(record.write, staged)
                # The old hypervisor keeps its old files, so it can die after the swap. A crash in
                # between leaves saved memory beside a live process, which `_adopt` stops.
                await self._release(id)
                try:
                    folder.mkdir(exist_ok=True)
                    exchange(staged, folder)
                    await asyncio.to_thread(sync, folder.parent)
                finally:
                    await self._stop(id)
                started = await self._start(id, record)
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
            self._policy(id).update(new)
            if run := self._runs.get(id):
                await run.egress.enforce(cut=new.cut)
            if record.egress != new.rules:
                record = record.model_copy(update={"egress": new.rules})
                await asyncio.to_thread(record.write, self._folder(id))

    async def remove(self, id: str) -> None:
        await self._interrupt(id)
        async with self._locks[id]:
            await self._remove(id)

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
                await self._start(id, record)
                await self._runs[id].guest.await_ready()
                return await self._capture(id, id, record)
            finally:
                await self._remove(id)

    async def dial(self, id: str, port: int) -> tuple[Run, socket.socket]:
        self._refuse_while_paused()
        try:
            async with asyncio.timeout(DIAL_SECONDS):
                # The machine may be starting, or be a clone that still has its parent's identity.
                if id not in self._runs or not (self._folder(id) / RECORD).exists():
                    async with self._locks[id]:
                        self._record(id)
                run = self._run(id)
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

    def _refuse_while_paused(self) -> None:
        if self.paused:
            raise NoRoom(
                "The node's disk is nearly full, so its machines are paused.",
                "Remove previews or checkpoints, or free some of that disk.",
            )

    def _check_allowed(self, runtime: RuntimeName) -> None:
        if refusal := self._runtimes.refusal(runtime):
            raise refusal

    def _folder(self, id: str) -> Path:
        return self._pool.machines / id

    def _find(self, id: str) -> MachineRecord | None:
        return records.read(MachineRecord, self._folder(id))

    def _record(self, id: str) -> MachineRecord:
        if record := self._find(id):
            return record
        raise NotFound(f"There is no machine {id}.", "Create it, or restore it from a snapshot.")

    def _policy(self, id: str) -> Policy:
        if id not in self._policies:
            rules = record.egress if (record := self._find(id)) else EgressRules()
            self._policies[id] = Policy(rules, self._allow_private)
        return self._policies[id]

    def _run(self, id: str) -> Run:
        if run := self._runs.get(id):
            return run
        raise Stopped(f"Machine {id} is not running.", "Start it first.")

    def _runtime(self, record: MachineRecord) -> Runtime:
        return self._runtimes.of_machine(record.runtime)

    def _room_to_save(self, id: str) -> AbstractAsyncContextManager[int]:
        # gVisor's memory is on the disk twice for a moment.
        return self._room.claim(2 * self._cgroup.child(id).resident_memory())

    def _shared(self, snapshot: Snapshot) -> tuple[str, ...]:
        """Return the files that a clone shares with this snapshot.

        A template shares none: it serves every trust class, and no two classes should share pages.
        """
        return () if snapshot.template else self._runtimes.of_machine(snapshot.runtime).immutable

    def _observe(self, id: str, record: MachineRecord, *, has_cgroup: bool = True) -> Machine:
        asleep = self._runtime(record).has_memory(self._folder(id) / GUEST)
        alive = has_cgroup and self._cgroup.child(id).members()
        state = "asleep" if asleep else "running" if alive else "stopped"
        # The kernel kills single processes of a container, which runs on.
        survived = alive and not has(record.runtime, "own kernel")
        oom_kills = self._cgroup.child(id).oom_kills() if has_cgroup else 0
        policy = self._policy(id)
        return Machine(
            id=id,
            state=state,
            shape=record.shape,
            runtime=self._runtime(record).name,
            used_memory=self._cgroup.child(id).resident_memory() if state == "running" else 0,
            out_of_memory=id in self._out_of_memory or bool(oom_kills and not survived),
            oom_kills=oom_kills,
            stamp=record.stamp,
            egress=policy.rules,
            authority=policy.authority.fingerprint if policy.authority else None,
            reached=tuple(policy.reached),
            blocked=tuple(policy.blocked),
            private=tuple(policy.private),
            tallies=policy.secrets.tallies(),
        )

    async def _start(self, id: str, record: MachineRecord) -> Started:
        self._refuse_while_paused()
        state, runtime = self._observe(id, record).state, self._runtime(record)
        if state == "running" and id in self._runs:
            return Started(machine=self._observe(id, record))
        self._check_allowed(runtime.name)
        await self._stop(id)
        memory_lost = None
        if state == "asleep" and has(runtime.name, "saved memory"):
            try:
                await self._begin(id, record, runtime.resume)
                return Started(machine=self._observe(id, record))
            except MemoryLost as error:
                memory_lost = str(error)
                log.warning("saved memory is lost", extra={"machine": id, "reason": memory_lost})
        await self._begin(id, record, runtime.start)
        return Started(machine=self._observe(id, record), booted=True, memory_lost=memory_lost)

    async def _begin(self, id: str, record: MachineRecord, entry: Entry) -> None:
        folder, cgroup = self._folder(id), self._cgroup.child(id)
        fake_network = self._runtime(record).fake_network
        try:
            run = await Run.begin(
                entry, folder, record.hardware, cgroup, self._policy(id), fake_network
            )
        except Exception as error:
            await self._stop(id)
            if isinstance(error, Unavailable) and (said := Console(folder / CONSOLE).last_lines()):
                message = f"{error.message} Its console ends:\n{said}\n"
                raise Unavailable(message, "Try again, or run `previewer doctor`.") from error
            raise
        self._runs[id] = run
        self._out_of_memory.discard(id)
        self._background.spawn(self._clear_after_exit(id, run))
        if not has(record.runtime, "memory limit"):
            limit = record.shape.memory + HYPERVISOR_MEMORY
            self._background.spawn(self._kill_if_outgrown(id, run, limit))

    async def _identify(self, id: str, new: NewMachine) -> None:
        try:
            await self._runs[id].guest.identify(new.identity)
        except Unavailable as error:
            raise Unavailable(
                f"A copy could not be given its own keys, so it was removed. {error.message}",
                "What is copied needs a working /usr/bin/perl and sshd. Mend it, or start afresh.",
            ) from error

    async def _interrupt(self, id: str) -> None:
        """End the guest of a busy machine, so that nothing goes on waiting for it."""
        if self._locks[id].locked():
            await self._cgroup.child(id).kill()

    async def _clear_after_exit(self, id: str, run: Run) -> None:
        await run.guest.exited()
        async with self._locks[id]:
            if self._runs.get(id) is run:
                log.warning("machine stopped by itself", extra={"machine": id})
                if self._cgroup.child(id).oom_kills():
                    self._out_of_memory.add(id)
                await self._stop(id)

    async def _kill_if_outgrown(self, id: str, run: Run, limit: int) -> None:
        """Kill a guest that holds more memory than the limit.

        The host's kernel would not, for minutes: it kills only once it can evict nothing, and it
        can always evict the programs that the guest has just read in again.
        """
        cgroup = self._cgroup.child(id)
        while self._runs.get(id) is run:
            # A paused guest does not grow, but saving it takes memory for a moment.
            if not run.guest.paused and cgroup.has_outgrown(limit):
                log.warning("killing a machine that outgrew its memory", extra={"machine": id})
                self._out_of_memory.add(id)
                await cgroup.kill()
                return
            await asyncio.sleep(MEMORY_CHECK_SECONDS)

    async def _flush(self, id: str) -> None:
        async with self._locks[id]:
            await self._run(id).guest.try_to_flush(FLUSH_SECONDS)

    async def _release(self, id: str) -> None:
        if run := self._runs.pop(id, None):
            await run.release()

    async def _stop(self, id: str) -> None:
        await self._release(id)
        await self._cgroup.child(id).destroy()

    async def _remove(self, id: str) -> None:
        await self._stop(id)
        await asyncio.to_thread(self._pool.discard, self._folder(id))
        self._policies.pop(id, None)
        self._out_of_memory.discard(id)

    async def _capture(
        self, id: str, snapshot_id: str, record: MachineRecord, *, disk_only: bool = False
    ) -> Snapshot:
        async def fill(folder: Path) -> SnapshotRecord:
            pause, runtime = await self._copy(id, record, folder), self._runtime(record)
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
        if not self._cgroup.child(id).members():
            await self._stop(id)  # it may only just have died
        if run := self._runs.get(id):
            async with self._room_to_save(id) as room:
                pause = await run.guest.capture(target / GUEST, room)
        else:
            pause, source, shared = 0.0, self._folder(id) / GUEST, self._runtime(record).immutable
            await asyncio.to_thread(reflink_folder, source, target / GUEST, shared)
            await asyncio.to_thread(sync_folder, target / GUEST)
        records.copy_names(self._folder(id), target)
        return pause

    async def _adopt(self, id: str) -> None:
        if not (self._folder(id) / RECORD).exists():
            log.info("removing a half-made machine", extra={"machine": id})
            await self._remove(id)
        elif self._observe(id, record := self._record(id)).state == "running":
            log.info("adopting a machine", extra={"machine": id})
            try:
                await self._begin(id, record, self._runtime(record).adopt)
            except (Unavailable, FileNotFoundError) as error:  # the latter if it has just exited
                log.warning(
                    "stopped a machine that cannot be adopted",
                    extra={"machine": id, "reason": str(error)},
                )
        else:
            await self._stop(id)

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
            self._background.spawn(asyncio.to_thread(self._pool.discard, path))


def _check_reshape(old: Shape, new: Shape) -> None:
    if new.image != old.image:
        raise Invalid("A machine cannot change its image.", "Reset the preview to start afresh.")
    if new.disk < old.disk:
        raise Invalid(
            f"A disk cannot shrink from {old.disk / GIB:g} GiB to {new.disk / GIB:g} GiB.",
            "Keep its size, or reset the preview to start afresh.",
        )
