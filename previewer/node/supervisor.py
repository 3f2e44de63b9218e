"""Starting, watching and ending the guests of a node's machines.

Whoever changes a machine through these methods holds that machine's lock.
"""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from previewer.common.config.addresses import PrivateRange
from previewer.common.errors import NoRoom, NotFound, Stopped, Unavailable
from previewer.common.protocol import EgressRules, Machine, Snapshot, Stamp, Started
from previewer.common.runtimes import RuntimeName, has
from previewer.node.egress.policy import Policy
from previewer.node.locks import Locks
from previewer.node.machine_cgroups import MachineCgroups
from previewer.node.runs import Entry, Run
from previewer.node.runtimes import MemoryLost, Runtime
from previewer.node.runtimes.registry import Registry
from previewer.node.sandbox.cgroups import HYPERVISOR_MEMORY, Cgroup
from previewer.node.sandbox.console import Console
from previewer.node.storage import records
from previewer.node.storage.files import exchange, sync
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import CONSOLE, GUEST, RECORD, MachineRecord
from previewer.node.tasks import Tasks, finish_all

log = logging.getLogger(__name__)

MEMORY_CHECK_SECONDS = 1


class Supervisor:
    def __init__(
        self, pool: Pool, runtimes: Registry, cgroup: Cgroup, allow_private: Sequence[PrivateRange]
    ) -> None:
        self.locks = Locks()
        self.runs: dict[str, Run] = {}
        self.cgroups = MachineCgroups(cgroup, pool.machines)
        self.background = Tasks()
        # Whether the guests are paused, and none may start, because the disk is nearly full.
        self.paused = False
        self._pool = pool
        self._runtimes = runtimes
        self._allow_private = allow_private
        self._policies: dict[str, Policy] = {}
        self._out_of_memory: set[str] = set()
        self._held: set[str] = set()

    def folder(self, id: str) -> Path:
        return self._pool.machines / id

    def find(self, id: str) -> MachineRecord | None:
        return records.read(MachineRecord, self.folder(id))

    def record(self, id: str) -> MachineRecord:
        if record := self.find(id):
            return record
        raise NotFound(f"There is no machine {id}.", "Create it, or restore it from a snapshot.")

    def policy(self, id: str) -> Policy:
        if id not in self._policies:
            rules = record.egress if (record := self.find(id)) else EgressRules()
            self._policies[id] = Policy(rules, self._allow_private)
        return self._policies[id]

    def hold_for(self, id: str, successor: str) -> None:
        """Give a machine this one's egress rules, and hold its traffic until it takes over."""
        self._policies[successor] = self.policy(id)
        self._held.add(successor)

    def run(self, id: str) -> Run:
        if run := self.runs.get(id):
            return run
        raise Stopped(f"Machine {id} is not running.", "Start it first.")

    def runtime(self, record: MachineRecord) -> Runtime:
        return self._runtimes.of_machine(record.runtime)

    def shared(self, snapshot: Snapshot) -> tuple[str, ...]:
        """Return the files that a clone shares with this snapshot.

        A template shares none: it serves every trust class, and no two classes should share pages.
        """
        return () if snapshot.template else self._runtimes.of_machine(snapshot.runtime).immutable

    def observe(self, id: str, record: MachineRecord) -> Machine:
        asleep = self.runtime(record).has_memory(self.folder(id) / GUEST)
        has_cgroup = id in self.cgroups  # most machines sleep, and have none
        alive = has_cgroup and self.cgroups[id].members()
        state = "asleep" if asleep else "running" if alive else "stopped"
        # The kernel kills single processes of a container, which runs on.
        survived = alive and not has(record.runtime, "own kernel")
        oom_kills = self.cgroups[id].oom_kills() if has_cgroup else 0
        policy = self.policy(id)
        return Machine(
            id=id,
            state=state,
            shape=record.shape,
            runtime=self.runtime(record).name,
            used_memory=self.cgroups[id].resident_memory() if state == "running" else 0,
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

    def refuse_while_paused(self) -> None:
        if self.paused:
            raise NoRoom(
                "The node's disk is nearly full, so its machines are paused.",
                "Remove previews or checkpoints, or free some of that disk.",
            )

    def check_allowed(self, runtime: RuntimeName) -> None:
        if refusal := self._runtimes.refusal(runtime):
            raise refusal

    async def start(self, id: str, record: MachineRecord) -> Started:
        self.refuse_while_paused()
        state, runtime = self.observe(id, record).state, self.runtime(record)
        if state == "running" and id in self.runs:
            return Started(machine=self.observe(id, record))
        self.check_allowed(runtime.name)
        await self.stop(id)
        memory_lost = None
        if state == "asleep" and has(runtime.name, "saved memory"):
            try:
                self.cgroups.renew(id)
                run = await self._begin(id, record, runtime.resume)
                return run.started(self.observe(id, record))
            except MemoryLost as error:
                memory_lost = str(error)
                log.warning("saved memory is lost", extra={"machine": id, "reason": memory_lost})
        self.cgroups.renew(id)
        run = await self._begin(id, record, runtime.start)
        run.booted, run.memory_lost = True, memory_lost
        return run.started(self.observe(id, record))

    async def adopt(self, id: str) -> None:
        if not (self.folder(id) / RECORD).exists():
            log.info("removing a half-made machine", extra={"machine": id})
            await self.remove(id)
        elif self.observe(id, record := self.record(id)).state == "running":
            log.info("adopting a machine", extra={"machine": id})
            try:
                await self._begin(id, record, self.runtime(record).adopt)
            except (Unavailable, FileNotFoundError) as error:  # the latter if it has just exited
                log.warning(
                    "stopped a machine that cannot be adopted",
                    extra={"machine": id, "reason": str(error)},
                )
        else:
            await self.stop(id)

    async def stop(self, id: str) -> None:
        await self.release(id)
        await self.cgroups.destroy(id)

    async def remove(self, id: str) -> None:
        await self.stop(id)
        await asyncio.to_thread(self._pool.discard, self.folder(id))
        self._policies.pop(id, None)
        self._held.discard(id)
        self._out_of_memory.discard(id)

    async def interrupt(self, id: str) -> None:
        """End the guest of a busy machine, so that nothing goes on waiting for it."""
        if self.locks[id].locked():
            await self.cgroups[id].kill()

    async def release(self, id: str) -> None:
        """Let go of the guest, which runs on."""
        if run := self.runs.pop(id, None):
            await run.release()

    async def swap_in(self, id: str, staged: Path, record: MachineRecord) -> None:
        """Exchange a machine's folder for a staged one. The caller then ends the old guest.

        The old hypervisor keeps its old files, so it can die after the swap. If the node dies
        first, the next one finds it as a stray.
        """
        folder = self.folder(id)
        await asyncio.to_thread(record.write, staged)
        await self.release(id)
        folder.mkdir(exist_ok=True)
        exchange(staged, folder)
        await asyncio.to_thread(sync, folder.parent)

    async def take_over(self, id: str, source: str, stamp: Stamp) -> Started:
        """Give a running machine the id of another, and end that one. Both are locked."""
        run, policy, old = self.runs[source], self.policy(source), self.cgroups[id]
        record = run.record.model_copy(update={"egress": policy.rules, "stamp": stamp})
        staged = self._pool.scratch()
        try:
            self.folder(source).rename(staged)
            await self.swap_in(id, staged, record)
        except Exception:
            await finish_all(self.stop(source), self.stop(id))
            raise
        else:
            run.move(self.folder(id))
            self.cgroups.hand_over(source, id)
            self._policies[id] = self._policies.pop(source)
            self._watch(id, self.runs.pop(source))
        finally:
            self.background.spawn(self._discard_replaced(old, staged))
        await run.egress.enforce(cut=False)
        return run.started(self.observe(id, record))

    async def _begin(self, id: str, record: MachineRecord, entry: Entry) -> Run:
        folder, cgroup = self.folder(id), self.cgroups[id]
        fake_network = self.runtime(record).fake_network
        try:
            run = await Run.begin(
                entry, folder, record, cgroup, self.policy(id), fake_network, held=id in self._held
            )
        except Exception as error:
            await self.stop(id)
            if isinstance(error, Unavailable) and (said := Console(folder / CONSOLE).last_lines()):
                message = f"{error.message} Its console ends:\n{said}\n"
                raise Unavailable(message, "Try again, or run `previewer doctor`.") from error
            raise
        self._watch(id, run)
        return run

    def _watch(self, id: str, run: Run) -> None:
        self.runs[id] = run
        self._out_of_memory.discard(id)
        self.background.spawn(self._clear_after_exit(id, run))
        if not has(run.record.runtime, "memory limit"):
            limit = run.record.shape.memory + HYPERVISOR_MEMORY
            self.background.spawn(self._kill_if_outgrown(id, run, limit))

    async def _discard_replaced(self, cgroup: Cgroup, folder: Path) -> None:
        """End the guest of a machine that was replaced, and then delete its files."""
        await cgroup.destroy()
        await asyncio.to_thread(self._pool.discard, folder)

    async def _clear_after_exit(self, id: str, run: Run) -> None:
        await run.guest.exited()
        async with self.locks[id]:
            if self.runs.get(id) is run:
                log.warning("machine stopped by itself", extra={"machine": id})
                if self.cgroups[id].oom_kills():
                    self._out_of_memory.add(id)
                await self.stop(id)

    async def _kill_if_outgrown(self, id: str, run: Run, limit: int) -> None:
        """Kill a guest that holds more memory than the limit.

        The host's kernel would not, for minutes: it kills only once it can evict nothing, and it
        can always evict the programs that the guest has just read in again.
        """
        cgroup = self.cgroups[id]
        while self.runs.get(id) is run:
            # A paused guest does not grow, but saving it takes memory for a moment.
            if not run.guest.paused and cgroup.has_outgrown(limit):
                log.warning("killing a machine that outgrew its memory", extra={"machine": id})
                self._out_of_memory.add(id)
                await cgroup.kill()
                return
            await asyncio.sleep(MEMORY_CHECK_SECONDS)
