"""The worker that starts spares while the server is quiet, and ends those that are not wanted."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice

from previewer.common.config.settings import Limits
from previewer.common.errors import NoRoom, PreviewerError
from previewer.common.guest import GUEST_CHECKOUT, GUEST_HELPER
from previewer.server.bases.catalog import Bases
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.spares import SPARE_PREFIX, Spare, Spares
from previewer.server.machines.backend import Backend
from previewer.server.machines.keys import new_keys
from previewer.server.machines.launch import Launch, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.machines.slots import BuildSlots
from previewer.server.model import Base, Workload, new_id, now
from previewer.server.previews.sweep import MEMORY_FLOOR
from previewer.server.runloop.deadline import Deadline, DeployFailed, Unwanted
from previewer.server.store import Store

log = logging.getLogger(__name__)

ALL = "all"  # the queue's one key
# A repository gets a spare for this long after one of its bases was built or cloned.
ACTIVE = timedelta(days=1)
# How long a spare waits for the preview that has its keys. That may start from another base.
PROMISE_KEPT = timedelta(minutes=1)
START_TIME = timedelta(minutes=2)
# A base whose spare could not start, or broke, gets its next one after this long.
REST = timedelta(minutes=10)
_STOP = f"{GUEST_HELPER} stop"
# This reads what the first checkout would otherwise wait for.
_WARM_UP = f"{GUEST_HELPER} as_user git -C {GUEST_CHECKOUT} update-index -q --refresh"


@dataclass(frozen=True, kw_only=True)
class SpareWorker:
    limits: Limits
    store: Store
    backend: Backend
    bases: Bases
    deploy_inputs: DeployInputs
    machines: Machines
    memory: Memory
    slots: BuildSlots
    guests: Guests
    spares: Spares
    stopping: threading.Event
    call_worker: Callable[[], None]
    # By the id of a base, until when it gets no spare.
    _resting: dict[str, datetime] = field(default_factory=dict)

    def reconcile(self, _: str) -> None:
        for id in [id for id, until in self._resting.items() if until <= now()]:
            del self._resting[id]
        wanted = {base.id: base for base in self._wanted()}
        for spare in self.spares.all():
            if self._must_end(spare, spare.base.id in wanted) and self.spares.withdraw(spare.id):
                spare.close()
        for base in wanted.values():
            offered = [each.base.id for each in self.spares.all()]
            has_room = len(offered) < self.limits.spares and base.id not in offered
            if has_room and base.id not in self._resting and self._is_quiet():
                self._try_to_start(base)

    def _wanted(self) -> list[Base]:
        """Return the newest base of each of the repositories that were active last."""
        bases = self.store.bases.all()
        newest = {(each.origin, each.isolated): each for each in bases}
        by_use = sorted(bases, key=lambda each: each.used_at, reverse=True)
        active = ((each.origin, each.isolated) for each in by_use if each.used_at > now() - ACTIVE)
        usable = filter(self._is_usable, (newest[family] for family in dict.fromkeys(active)))
        return list(islice(usable, self.limits.spares))

    def _is_usable(self, base: Base) -> bool:
        """Whether the base holds no secret or dump that has been taken away."""
        builder = self.bases.builder_for(base.origin, base.isolated)
        return builder is not None and base.holds <= self.deploy_inputs.due(builder)

    def _must_end(self, spare: Spare, is_wanted: bool) -> bool:
        if self.memory.must_sleep(spare.id) or not spare.session.is_open:
            self._resting[spare.base.id] = now() + REST
            return True
        return spare.promised_at + PROMISE_KEPT <= now() if spare.promised_at else not is_wanted

    def _is_quiet(self) -> bool:
        """Whether no build runs or waits, from which a start would take processor time."""
        return not (any(self.slots.queue()) or self.stopping.is_set())

    def _try_to_start(self, base: Base) -> None:
        try:
            self.spares.offer(spare := self._start(base))
            log.info("a spare is ready", extra={"machine": spare.id})
        except (NoRoom, Unwanted):
            pass
        except PreviewerError as error:
            log.warning("a spare did not start", extra={"base": base.id, "why": error.message})
            self._resting[base.id] = now() + REST

    def _start(self, base: Base) -> Spare:
        """Clone the base, with no network, and log in to it."""
        node = self.backend.info()
        if (
            node.free_memory - base.release.project.machine.memory
            < node.total_memory * MEMORY_FLOOR
        ):
            raise NoRoom("The host has no memory for a spare.")
        owner = Workload(
            id=f"{SPARE_PREFIX}{new_id()}",
            name="spare",
            origin=base.origin,
            keys=new_keys(),
            provenance="default_branch",
            isolated=base.isolated,
        )
        scratch = Scratch(
            id=owner.id,
            owner_id=owner.id,
            unrecorded_owner=owner,
            purpose="a spare",
            call_worker=self.call_worker,
            borrows=True,
        )
        lifetime = Deadline(self.stopping.is_set)
        deadline = lifetime.within(START_TIME, "Starting a spare", "")
        with ExitStack() as resources:
            machine = self.machines.add_scratch(scratch)
            resources.callback(self.machines.remove_scratch, machine.id)
            launch = Launch(
                machine=machine,
                project=base.release.project,
                snapshot_id=base.id,
                clone=True,
                wait_for="services",
                serves=False,
            )
            launched = self.machines.start(launch, deadline)
            if launched.problem:
                raise launched.problem
            session = resources.enter_context(self.guests.shell(machine, deadline))
            # A boot starts the base's app, whose jobs would change the data while the spare waits.
            if launched.booted and session.run(_STOP, lambda output: None, deadline):
                raise DeployFailed("The base's processes could not be stopped.")
            session.run(_WARM_UP, lambda output: None, deadline)
            session.limit_to(lifetime)
            return Spare(
                id=owner.id,
                base=base,
                keys=owner.keys,
                session=session,
                resources=resources.pop_all(),
            )
