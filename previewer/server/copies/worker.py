"""A copy's worker: start its machine, watch its lease and its preview, and throw it away."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from previewer.common.errors import Conflict, NoRoom, PreviewerError, Unavailable, explain
from previewer.server.copies.catalog import ENDED_KEPT, LEASE, LONGEST, Copies, Copy
from previewer.server.copies.fresh import FreshData
from previewer.server.copies.snapshots import Snapshots
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.machines.backend import Backend
from previewer.server.machines.gates import Gates
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import now
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.store import Store

log = logging.getLogger(__name__)

RECHECK = timedelta(seconds=5)
# A failed test's machine is saved once its requests in flight have ended, or after this long.
DRAIN_SECONDS = 2
_MORE_MEMORY = "Ask for fewer copies, or ask the operator to raise limits.awake_memory."


@dataclass(frozen=True, kw_only=True)
class CopyWorker:
    store: Store
    backend: Backend
    machines: Machines
    gates: Gates
    memory: Memory
    deploy_inputs: DeployInputs
    stopping: threading.Event
    copies: Copies
    snapshots: Snapshots
    fresh: FreshData
    revisit: Callable[[str, datetime], None]

    def reconcile(self, id: str) -> None:
        if (copy := self.copies.get(id)) is None:
            return
        if copy.is_live:
            self._look_after(copy)
        if all(each.state != "starting" for each in copy.batch.copies):
            self.snapshots.release(copy.batch.snapshot_id)
        if copy.state == "ending":
            self._remove(copy)
        if copy.ended_at and copy.ended_at + ENDED_KEPT <= now():
            self.copies.forget(copy)
        else:
            self.revisit(id, copy.ended_at + ENDED_KEPT if copy.ended_at else now() + RECHECK)

    def _look_after(self, copy: Copy) -> None:
        if reason := self._reason_to_end(copy):
            self.copies.end(copy, reason)
            return
        machine = Instance(copy.id, self.store.previews.get(copy.batch.preview_id))
        try:
            if copy.state == "starting":
                with self.memory.pinned(copy.id):
                    self._start(copy, machine)
            else:
                self._check(copy, machine)
        except Unwanted:
            self.copies.end(copy, self._reason_to_end(copy))
        except NoRoom as error:
            self.copies.end(copy, NoRoom(error.message, error.hint or _MORE_MEMORY))
        except Exception as error:
            said = self.deploy_inputs.redactor(machine.owner)(explain(error))
            fields = {"preview": machine.owner.name, "error": type(error).__name__}
            known = isinstance(error, PreviewerError)
            log.warning("a test copy failed", extra=fields, exc_info=not known)
            self.copies.end(copy, PreviewerError(said), is_private=True)

    def _reason_to_end(self, copy: Copy) -> PreviewerError | None:
        store, batch = self.store, copy.batch
        if not store.previews.count(id=batch.preview_id, removed_at=None, closed=False):
            return Conflict("Its preview was removed or closed.")
        if batch.source == "checkpoint" and not store.checkpoints.count(id=batch.snapshot_id):
            return Conflict("The checkpoint that it began from was removed.")
        if copy.created_at + LONGEST <= now():
            hours = LONGEST / timedelta(hours=1)
            return Conflict(f"A copy lasts {hours:g} hours at most.", "Use more shards.")
        if copy.expires_at <= now():
            return Conflict(f"Its lease was not renewed for {LEASE.total_seconds():g} s.")
        if self.stopping.is_set():
            return Unavailable("The server is stopping.", "Run the tests again.")
        return None

    def _start(self, copy: Copy, machine: Instance) -> None:
        """Start the machine and open its gate, unless it waits for a snapshot or a build slot."""
        batch = copy.batch
        deadline = Deadline(lambda: not copy.is_live or self._reason_to_end(copy) is not None)
        if batch.has_snapshot:
            project, snapshot_id = batch.release.project, batch.snapshot_id
            launch = Launch(
                machine=machine, project=project, snapshot_id=snapshot_id, wait_for="app"
            )
            if problem := self.machines.start(launch, deadline).problem:
                raise problem
        elif batch.source == "preview":
            if error := self.store.commands.get(batch.snapshot_id).error:
                raise PreviewerError(f"The preview could not be copied. {error}")
            return
        elif copy is not (first := batch.copies[0]):
            if not first.is_live:
                self.copies.end(copy, first.error, is_private=first.error_is_private)
            return
        elif self.machines.request_slot(machine):
            batch.release = self.fresh.deploy(machine, batch.release.sha, deadline)
            self.machines.release_slot(copy.id)
            if batch.copies[1:]:
                self.snapshots.capture_first(copy)
        else:
            return
        self.gates.reopen(copy.id)
        self.copies.mark_ready(copy)

    def _check(self, copy: Copy, machine: Instance) -> None:
        if self.memory.must_sleep(copy.id):
            raise NoRoom("The server needed its memory for a preview.")
        try:
            seen = self.backend.machine(copy.id)
            if seen is None or seen.state != "running":
                self.copies.end(copy, Conflict("Its machine has stopped."))
            elif self.machines.must_move(copy.id):
                self.copies.end(copy, Conflict("Its node is being drained."))
            else:
                self.machines.check(machine, seen)
        except Unavailable:
            # A machine outlives a restart of its node, and the lease bounds this wait.
            log.debug("a test copy's node does not answer", extra={"machine": copy.id})

    def _remove(self, copy: Copy) -> None:
        try:
            if copy.keeps:
                self._keep(copy)
            self.machines.remove_scratch(copy.id)
        finally:
            # If the node has failed, the sweep removes the machine as a leftover.
            self.copies.mark_ended(copy)

    def _keep(self, copy: Copy) -> None:
        self.gates.refuse(copy.id)
        self.gates.drain(copy.id, DRAIN_SECONDS)
        try:
            with self.memory.pinned(copy.id):
                copy.checkpoint = self.snapshots.keep(copy)
        except PreviewerError as error:
            copy.error = error
        except Exception as error:
            # Nothing would remove the machine if this were raised, since the copy counts as ended.
            log.exception("a test copy was not kept", extra={"machine": copy.id})
            copy.error = PreviewerError(explain(error))
