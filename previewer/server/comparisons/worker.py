"""A comparison's worker: wait for a turn, compare the data, and try the old code."""

import logging
import secrets
import threading
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from previewer.common.config.settings import Settings
from previewer.common.errors import NoRoom, PreviewerError, Stopped, Unavailable, explain
from previewer.server.comparisons.clone import Clone
from previewer.server.comparisons.measure import compare
from previewer.server.comparisons.old_code import OldCodeTrial
from previewer.server.comparisons.recent_paths import RecentPaths
from previewer.server.comparisons.records import Comparisons
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.machines.slots import BuildSlots
from previewer.server.model import SCRATCH_PREFIX, Comparison, DatabaseChange, OldCode, now
from previewer.server.runloop.backoff import Backoff
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.runloop.queue import WorkQueue
from previewer.server.store import Store

log = logging.getLogger(__name__)

WORK_TIME = timedelta(minutes=20)
# How long after it was asked for a comparison may wait for a turn and for memory.
PATIENCE = timedelta(hours=2)
RECHECK = timedelta(seconds=10)
BACKOFF = Backoff.of(10, 10)


def machine_id_of(comparison_id: str) -> str:
    return f"{SCRATCH_PREFIX}of-{comparison_id}"


@dataclass(frozen=True, kw_only=True)
class ComparisonWorker:
    settings: Settings
    store: Store
    comparisons: Comparisons
    backend: Backend
    machines: Machines
    slots: BuildSlots
    memory: Memory
    guests: Guests
    deploy_inputs: DeployInputs
    old_code: OldCodeTrial
    recent_paths: RecentPaths
    queue: WorkQueue
    stopping: threading.Event

    def reconcile(self, id: str) -> None:
        comparison = self.store.comparisons.last(id=id, finished=False)
        if not (comparison and self._is_due(comparison)):
            self.machines.remove_scratch(machine_id_of(id))
            return
        scratch = Scratch(
            id=machine_id_of(id),
            owner_id=comparison.preview_id,
            purpose="a comparison",
            call_worker=partial(self.queue.add, id),
        )
        if not self.machines.request_slot(self.machines.add_scratch(scratch), background=True):
            return
        with self.machines.scratch(scratch) as machine:
            pause = self._try(comparison, machine)
        if self.store.comparisons.count(id=id, finished=False):
            self.queue.add_at(id, now() + pause)

    def _is_due(self, comparison: Comparison) -> bool:
        """Whether the comparison can be made now.

        One that never can be is ended, and any other is queued again.
        """
        deploy = self.store.deploys.last(id=comparison.deploy_id)
        if deploy and deploy.status in ("failed", "cancelled"):
            self.comparisons.drop(comparison, "its deploy was rolled back")
            return False
        if now() > (last_chance := comparison.created_at + PATIENCE):
            self._fail(comparison, "For two hours the server was busy, or the node was down.")
            return False
        # The end of its deploy queues the comparison sooner, and so does a free slot.
        self.queue.add_at(comparison.id, last_chance + RECHECK)
        if comparison.before is None or (deploy and deploy.status == "running"):
            return False
        try:
            # The node must answer first, or one restart of it would use up every try.
            self.backend.machine(comparison.preview_id)
        except PreviewerError:
            self.queue.add_at(comparison.id, now() + RECHECK)
            return False
        return True

    def _try(self, comparison: Comparison, machine: Instance) -> timedelta:
        """Make the comparison if there is memory to spare. Return the pause before another try."""
        assert comparison.before
        deadline = Deadline(lambda: self._must_yield(comparison, machine.id))
        deadline = deadline.within(WORK_TIME, "The comparison", "")
        size = max(each.project.machine.memory for each in (comparison.before, comparison.after))
        try:
            self.machines.reserve_memory(machine, size, deadline)
        except NoRoom:
            return RECHECK
        clone = Clone(
            machines=self.machines,
            guests=self.guests,
            comparison=comparison,
            machine=machine,
            deadline=deadline,
        )
        try:
            self._compare(clone)
        except Unwanted:
            pass
        except Exception as error:
            return self._note_failure(comparison.id, machine, error) or RECHECK
        return RECHECK

    def _compare(self, clone: Clone) -> None:
        comparison, key = clone.comparison, 1 + secrets.randbelow(2**32 - 1)
        if not comparison.measured:
            read, folder = partial(clone.read_databases, key), self.settings.state_dir
            databases, skipped = compare(read, folder, clone.deadline.check)
            project = comparison.after.project
            outside = self.deploy_inputs.outside_databases(clone.machine.owner, project)
            names = [f"the database in {each}" for each in outside]
            if any(table.change != "none" for each in databases for table in each.tables):
                skipped += names
            else:
                # Nothing in the machine has changed, so the migrations may have gone there.
                databases += map(_outside, names)
            comparison = self.comparisons.record(comparison, databases=databases, skipped=skipped)
        old_code = None
        if _is_worth_a_trial(comparison):
            old_code = self.old_code.run(clone, self.recent_paths.of(comparison.preview_id))
        self.comparisons.finish(comparison, old_code=old_code)

    def _note_failure(self, id: str, machine: Instance, error: Exception) -> timedelta | None:
        """Count a fault that may pass, and return the pause after it. Any other is the end."""
        known = isinstance(error, PreviewerError)
        log.warning("a comparison failed", extra={"error": str(error)}, exc_info=not known)
        if (comparison := self.store.comparisons.last(id=id)) is None:
            return None
        if not isinstance(error, Unavailable | Stopped):
            self._fail(comparison, self.deploy_inputs.redactor(machine.owner)(explain(error)))
            return None
        if pause := BACKOFF.pause_after(comparison.failures + 1):
            self.store.comparisons.update(id, failures=comparison.failures + 1)
        else:
            # The error's text is left out, since it may quote the guest's console.
            self._fail(comparison, f"Its throwaway machine failed {BACKOFF.tries} times.")
        return pause

    def _fail(self, comparison: Comparison, error: str) -> None:
        if comparison.measured and comparison.before:
            old_code = OldCode(sha=comparison.before.sha, error=error)
            self.comparisons.finish(comparison, old_code=old_code)
        else:
            self.comparisons.finish(comparison, error=error)

    def _must_yield(self, comparison: Comparison, machine_id: str) -> bool:
        return (
            self.stopping.is_set()
            or self.slots.contended
            or self.memory.must_sleep(machine_id)
            or not self.store.comparisons.count(id=comparison.id)
        )


def _outside(name: str) -> DatabaseChange:
    why = "It is outside the machine."
    return DatabaseChange(engine="outside", name=name, unmeasured=why, tables=())


def _is_worth_a_trial(comparison: Comparison) -> bool:
    other_code = comparison.before and comparison.before.sha != comparison.after.sha
    changed = any(each.change != "none" for each in comparison.tables)
    return bool(comparison.deploy_id and other_code and changed)
