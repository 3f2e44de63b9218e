"""The one worker that makes the runs which are due, the oldest first, with spare capacity.

It queues for one build slot at a time, so a base or a comparison waits for one run at most.
"""

import logging
import threading
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from previewer.common.config.settings import Limits
from previewer.common.errors import NoRoom, NotFound, PreviewerError, Stopped, Unavailable, explain
from previewer.server.bases.catalog import Bases
from previewer.server.bases.waiting import awaited_preview
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.machines.slots import BuildSlots
from previewer.server.machines.turns import Turns
from previewer.server.merge_checks.commits import Commits
from previewer.server.merge_checks.records import MergeChecks
from previewer.server.merge_checks.trial import Trial
from previewer.server.model import SCRATCH_PREFIX, MergeCheck, MergeResult, now
from previewer.server.runloop.backoff import Backoff
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.runloop.queue import WorkQueue
from previewer.server.store import Store

log = logging.getLogger(__name__)

# The queue's only key.
NEXT = "next"
BACKOFF = Backoff.of(10, 60)
# How long a run may wait for a turn, for memory and for the node, and how long for a new base.
PATIENCE_HOURS = 6
BASE_PATIENCE = timedelta(minutes=30)
RECHECK, BASE_RECHECK = timedelta(minutes=1), timedelta(seconds=5)


def machine_id_of(preview_id: str) -> str:
    return f"{SCRATCH_PREFIX}merge-{preview_id}"


@dataclass(frozen=True, kw_only=True)
class MergeWorker:
    limits: Limits
    store: Store
    backend: Backend
    machines: Machines
    slots: BuildSlots
    memory: Memory
    bases: Bases
    deploy_inputs: DeployInputs
    checks: MergeChecks
    commits: Commits
    trial: Trial
    queue: WorkQueue
    stopping: threading.Event
    turns: Turns

    def reconcile(self, _: str) -> None:
        if (check := self._choose()) is None:
            self.turns.release()
            return
        scratch = Scratch(
            id=machine_id_of(check.id),
            owner_id=check.id,
            purpose="a merge check",
            call_worker=partial(self.queue.add, NEXT),
            steps_have_network=True,
        )
        machine = self.turns.claim(scratch)
        if not self.machines.request_slot(machine, background=True):
            return
        try:
            if pause := self._try(check, machine):
                self.turns.pause(check.id, pause)
        finally:
            self.turns.release()
        self.queue.add(NEXT)

    def _choose(self) -> MergeCheck | None:
        """Return the check whose turn it is. End those that are hopeless, and set the timer."""
        paused = self.turns.pauses()
        due = {each.id: (each.due_since, each) for each in self.store.merge_checks.all()}
        waiting = sorted((since, id) for id, (since, _) in due.items() if since)
        chosen, wake_at = None, list(paused.values())
        for since, id in waiting:
            check, last_chance = due[id][1], since + timedelta(hours=PATIENCE_HOURS)
            if check.tries >= BACKOFF.tries:
                self._give_up(check, f"Its throwaway machine failed {BACKOFF.tries} times.")
            elif last_chance <= now():
                why = f"For {PATIENCE_HOURS} hours the server was busy, or the node was down."
                self._give_up(check, why)
            elif chosen or id in paused or not self._is_ready(check):
                wake_at.append(last_chance)
            elif now() < since + BASE_PATIENCE and self._awaits_base(check):
                wake_at.append(now() + BASE_RECHECK)
            else:
                chosen = check
                wake_at.append(last_chance)
        if wake_at:
            self.queue.add_at(NEXT, min(wake_at))
        return chosen

    def _is_ready(self, check: MergeCheck) -> bool:
        """Whether the commit has deployed by itself. The end of its deploy calls the worker."""
        deploy = self.checks.last_deploy(check.id, check.sha)
        return bool(deploy and deploy.status == "succeeded" and self.checks.may_run(check))

    def _awaits_base(self, check: MergeCheck) -> bool:
        """Whether a base is being built, which saves each run a deploy of the default branch."""
        preview = self.store.previews.get(check.id)
        builder = self.bases.builder_for(preview.origin, preview.isolated)
        coming = self.limits.bases and builder and not builder.settled
        return bool(coming and builder and not awaited_preview(self.store, builder))

    def _try(self, check: MergeCheck, machine: Instance) -> timedelta | None:
        """Make one run. Return the pause before the next, if this one has no result."""
        try:
            # The node must answer first, or one restart of it would use up every try.
            self.backend.machine(machine.id)
        except PreviewerError:
            return RECHECK
        origin = machine.owner.origin
        if not (onto := self.commits.default_sha(origin)):
            return RECHECK
        # The try is counted first, so that a run which kills the server is not repeated for ever.
        self.checks.count_tries(check, check.tries + 1)
        try:
            result = self._run(check, machine, onto)
        except (Unwanted, NoRoom) as error:
            self.checks.count_tries(check, check.tries)
            return RECHECK if isinstance(error, NoRoom) else BASE_RECHECK
        except Exception as error:
            known = isinstance(error, PreviewerError)
            text = self.deploy_inputs.redactor(machine.owner)(explain(error))
            log.warning("a merge check could not run", extra={"error": text}, exc_info=not known)
            if isinstance(error, Unavailable | Stopped | NotFound | OSError):
                return BACKOFF.pause_after(check.tries + 1)
            why = "The server could not run the merge."
            result = MergeResult(status="fails", onto=onto, error=text, inconclusive=why)
        self.checks.finish(check, result)
        return None

    def _run(self, check: MergeCheck, machine: Instance, onto: str) -> MergeResult:
        owner = machine.owner
        if self.commits.migrations_key(owner.origin, check.sha, onto) != check.migrations_key:
            # The default branch was fetched with another pull request, before its own webhook.
            self.checks.queue_all()
            raise Unwanted
        if isinstance(merged := self.commits.merge(owner.origin, check.sha, onto), MergeResult):
            return merged
        deadline = Deadline(partial(self._must_yield, check, machine.id))
        hint = "The operator sets limits.build_time."
        deadline = deadline.within(self.limits.build_time, "The merge check", hint)
        return self.trial.run(machine, merged, onto, deadline)

    def _give_up(self, check: MergeCheck, why: str) -> None:
        onto = self.commits.default_sha(self.store.previews.get(check.id).origin) or ""
        self.checks.finish(check, MergeResult(status="fails", onto=onto, inconclusive=why))

    def _must_yield(self, check: MergeCheck, machine_id: str) -> bool:
        return (
            self.stopping.is_set()
            or self.slots.contended
            or self.memory.must_sleep(machine_id)
            or not (self.checks.is_current(check) and self.checks.may_run(check))
        )
