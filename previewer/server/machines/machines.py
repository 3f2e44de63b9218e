"""The one way to start, stop and remove a machine.

Every start checks the security boundary, reserves memory, sets the egress rules and waits for
readiness, in that order. Every build holds a slot.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from previewer.common.config.project import Project
from previewer.common.errors import NoRoom, NotFound, PreviewerError, Unavailable
from previewer.common.protocol import Machine, NewMachine, Shape, Snapshot, Started
from previewer.server import policy
from previewer.server.machines.backend import Driver
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.dispatcher import Dispatcher
from previewer.server.machines.firewall import Firewall, StepNetwork
from previewer.server.machines.fleet.fleet import Fleet
from previewer.server.machines.gates import Gates
from previewer.server.machines.keys import identity_of
from previewer.server.machines.launch import Instance, Launch, Launched, Scratch
from previewer.server.machines.memory import Memory
from previewer.server.machines.readiness import Probes, await_readiness
from previewer.server.machines.slots import BuildSlots
from previewer.server.runloop.deadline import Deadline, DeployFailed
from previewer.server.runloop.locks import Locks
from previewer.server.store import Store

ROOM_TIME = timedelta(minutes=10)
SCRATCH_ROOM_TIME = timedelta(seconds=15)
DRAIN_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Machines:
    store: Store
    driver: Driver
    boundary: Boundary
    slots: BuildSlots
    memory: Memory
    firewall: Firewall
    gates: Gates
    probes: Probes
    dispatcher: Dispatcher
    # A scratch machine may get a leftover's id, and must not start while that is being removed.
    _starting: Locks = field(default_factory=Locks)

    @property
    def fleet(self) -> Fleet | None:
        return self.driver if isinstance(self.driver, Fleet) else None

    # Starting

    def start(self, launch: Launch, deadline: Deadline) -> Launched:
        """Wake or boot a machine, or replace it with a snapshot, and wait until it is ready."""
        machine = launch.machine
        self.admit(launch, deadline)
        with self._rules_of(machine, launch.project if launch.snapshot_id else None):
            with self._starting[machine.id]:
                started = self._power_on(launch)
            self._enforce_rules(machine, started.machine)
            if started.memory_lost:
                launch.on_memory_lost(started.memory_lost)
            problem = await_readiness(self.probes, launch, started, deadline)
        return Launched(
            started.machine, started.booted, problem, started.was_spare, started.memory_lost
        )

    def admit(self, launch: Launch, deadline: Deadline) -> None:
        """Check that the machine's code may run here, and wait for its memory.

        `start` does this too. Call it earlier if work before the start must not be in vain.
        """
        machine, snapshot_id = launch.machine, launch.snapshot_id
        if snapshot_id is None:
            if (seen := self.driver.machine(machine.id)) is None:
                raise NotFound(f"The machine of {machine.owner.name} is gone.")
            self.check(machine, seen)
            size = seen.shape.memory
        else:
            assert launch.project
            check = self.boundary.check if launch.serves else self.boundary.check_host
            check(machine.owner, lambda: self.boundary.runtime_for(snapshot_id))
            size = launch.project.machine.memory
        hint = "Builds hold all of limits.awake_memory. Try again when they are done."
        self.reserve_memory(machine, size, deadline.within(ROOM_TIME, "Waiting for memory", hint))

    def check(self, machine: Instance, seen: Machine) -> None:
        """Raise Forbidden if a machine may not run any more, and renew its egress rules."""
        self.boundary.check(machine.owner, lambda: seen.runtime)
        self._enforce_rules(machine, seen)

    def has_rules_of(self, machine: Instance, seen: Machine, project: Project) -> bool:
        """Whether the machine's egress rules are those that it would have with this project."""
        with self._rules_of(machine, project):
            return not self.firewall.differs(machine.owner, seen)

    def reserve_memory(self, machine: Instance, size: int, deadline: Deadline) -> None:
        """Wait until the machine may hold this much. A scratch machine soon raises NoRoom."""
        if (scratch := self.dispatcher.scratch.get(machine.id)) is None:
            self.memory.reserve(machine.id, size, deadline)
            return
        no_room = NoRoom(f"There is no memory to spare for {scratch.purpose}.")
        if not scratch.may_evict:
            take = self.memory.borrow if scratch.borrows else self.memory.take_free
            if not take(machine.id, size):
                raise no_room
            return
        if scratch.gives_way_last:
            self.memory.ask_last(machine.id)
        # A view is opened beside its preview. A test run has no use for that.
        kept_awake = [] if scratch.gives_way_last else [scratch.owner_id]
        try:
            patience = deadline.within(SCRATCH_ROOM_TIME, "Waiting for memory", "")
            self.memory.reserve(machine.id, size, patience, but=kept_awake)
        except DeployFailed:
            raise no_room from None

    def resize(self, id: str, shape: Shape) -> None:
        """Boot a running machine again with another shape, for which memory is reserved."""
        self.driver.reshape(id, shape)

    # Building

    def request_slot(self, machine: Instance, *, background: bool = False) -> bool:
        """Return whether the machine has a build slot. If not, its worker is called in its turn."""
        # A visitor with no login can have a scratch machine built.
        stranger = policy.is_stranger(machine.owner.provenance) or machine.id != machine.owner.id
        return self.slots.request(
            machine.id,
            machine.owner.origin,
            background=background,
            stranger=stranger and not background,
        )

    def release_slot(self, id: str) -> None:
        """Give up the machine's build slot, or its place in the queue."""
        self.slots.release(id)

    @contextmanager
    def building(self, machine: Instance, project: Project) -> Iterator[StepNetwork]:
        """Put a machine under the rules of the project that is being deployed on it."""
        assert self.slots.is_held_by(machine.id), "every build takes a slot"
        with self._rules_of(machine, project):
            self.firewall.apply(machine.id)
            yield partial(self.firewall.during_step, machine)

    def name_of(self, id: str) -> str:
        """Return what the build queue calls a machine."""
        scratch = self.dispatcher.scratch.get(id)
        owner = self.store.builders.last(id=id) or self.store.previews.last(id=id)
        return scratch.purpose if scratch else owner.name if owner else id

    # Stopping and removing

    def sleep(self, id: str) -> None:
        self.driver.sleep(id)

    def stop(self, id: str) -> None:
        """Cut the machine's power. Its disk stays."""
        self.driver.stop(id)

    def rescue(
        self, id: str, snapshot_id: str, *, disk_only: bool = False, then_restore: str | None = None
    ) -> Snapshot:
        """Save a machine however broken it is. If need be, cut its power and keep only its disk."""
        try:
            return self.driver.capture(
                id, snapshot_id, use_reserve=True, disk_only=disk_only, then_restore=then_restore
            )
        except (Unavailable, NoRoom, NotFound):
            raise
        except PreviewerError:
            self.driver.stop(id)
            return self.driver.capture(id, snapshot_id, use_reserve=True)

    def remove(self, id: str) -> None:
        """Delete the machine with its disk, and free its memory."""
        try:
            self.driver.remove(id)
        finally:
            self.memory.note(id, 0)

    def must_move(self, id: str) -> bool:
        """Whether the machine's node is being drained, and another node can take it."""
        return self.fleet is not None and self.fleet.can_leave(id)

    def move(self, id: str, put_to_sleep: Callable[[], None]) -> None:
        assert self.fleet
        self.fleet.move(id, put_to_sleep)
        self.memory.note(id, 0)

    # Scratch machines

    @contextmanager
    def scratch(self, scratch: Scratch) -> Iterator[Instance]:
        """Yield a scratch machine for `start`, and remove it afterwards."""
        try:
            yield self.add_scratch(scratch)
        finally:
            self.remove_scratch(scratch.id)

    def add_scratch(self, scratch: Scratch) -> Instance:
        """Claim a scratch machine that outlasts one pass of its worker. This does not block."""
        machine = Instance(
            scratch.id, scratch.unrecorded_owner or self.store.previews.get(scratch.owner_id)
        )
        self.dispatcher.scratch[scratch.id] = scratch
        return machine

    def scratch_count(self, token_id: str) -> int:
        """Return how many scratch machines count against a limited token."""
        return sum(each.token_id == token_id for each in list(self.dispatcher.scratch.values()))

    def remove_scratch(self, id: str) -> None:
        """End a scratch machine's requests, and give up all that it holds."""
        if id not in self.dispatcher.scratch:
            return
        try:
            self.slots.release(id)
            self.gates.refuse(id)
            self.gates.drain(id, DRAIN_SECONDS)
            self.gates.forget(id)
            self.remove(id)
        finally:
            # If the node has failed, the sweep finds the machine again as a leftover.
            self.firewall.forget(id)
            del self.dispatcher.scratch[id]

    def remove_leftover(self, id: str) -> None:
        with self._starting[id]:
            if id not in self.dispatcher.scratch:
                self.gates.forget(id)
                self.driver.remove(id)

    def _rules_of(self, machine: Instance, project: Project | None) -> AbstractContextManager[None]:
        """Return a block in which the egress rules follow the project that is coming, if one is."""
        if project is None:
            return nullcontext()
        if scratch := self.dispatcher.scratch.get(machine.id):
            # It has no record to go back to, so its rules go on following that project.
            self.firewall.isolate(scratch, project)
            return nullcontext()
        return self.firewall.receiving(machine.id, project)

    def _power_on(self, launch: Launch) -> Started:
        id, snapshot_id = launch.machine.id, launch.snapshot_id
        if snapshot_id is None:
            return self.driver.start(id)
        if launch.clone:
            self.driver.remove(id)
            identity = identity_of(launch.machine.owner)
            new = NewMachine(
                snapshot=snapshot_id, identity=identity, stamp=launch.stamp, spare=launch.spare
            )
            return self.driver.create(id, new)
        # A restored machine keeps its rules, so the snapshot's own must be there before it runs.
        self.firewall.apply(id)
        return self.driver.restore(id, snapshot_id)

    def _enforce_rules(self, machine: Instance, seen: Machine) -> None:
        if self.firewall.differs(machine.owner, seen):
            self.firewall.apply(machine.id)
