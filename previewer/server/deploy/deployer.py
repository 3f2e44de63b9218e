"""Beginning and ending deploys: the log, the deadline, and an outcome for whatever goes wrong."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Final

from previewer.common.config.settings import Limits
from previewer.common.config.units import format_size
from previewer.common.errors import (
    Forbidden,
    Invalid,
    PreviewerError,
    Stopped,
    Unavailable,
    explain,
)
from previewer.server import metrics
from previewer.server.deploy.attempt import Attempt
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.logs import DeployLogs, Log
from previewer.server.deploy.outcome import Cancelled, Failed, Interrupted, Outcome
from previewer.server.deploy.progress import Progress
from previewer.server.deploy.spares import Spares
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.claims import discard_step_snapshots
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import Deploy, Workload, now
from previewer.server.runloop.backoff import Backoff
from previewer.server.runloop.deadline import Deadline, DeployFailed, Unwanted
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

log = logging.getLogger(__name__)

# A guest that is short of memory can look like a transient fault, so retries of those are few.
BACKOFF = Backoff.of(1, 1)
RECHECK_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Deployer:
    limits: Limits
    store: Store
    backend: Backend
    machines: Machines
    boundary: Boundary
    firewall: Firewall
    memory: Memory
    guests: Guests
    mirrors: GitMirrors
    logs: DeployLogs
    deploy_inputs: DeployInputs
    spares: Spares

    @contextmanager
    def attempt(
        self, record: Deploy, owner: Workload, is_superseded: Callable[[], bool]
    ) -> Iterator[Attempt]:
        """Yield an attempt. An error in the block becomes its outcome, and is not raised.

        It is cancelled once it is superseded, or its owner loses the right to secrets.
        """
        inputs, limits = self.deploy_inputs, self.limits
        redact, had_secrets = inputs.redactor(owner), inputs.gets_secrets(owner)

        def is_unwanted() -> bool:
            return is_superseded() or (had_secrets and not inputs.gets_secrets(owner))

        deadline = Deadline(_throttled(is_unwanted)).within(
            limits.build_time, "The deploy", "The operator sets limits.build_time."
        )
        with self.memory.pinned(owner.id), self.logs.writing(record, limits.log, redact) as output:
            attempt = Attempt(
                limits=limits,
                store=self.store,
                backend=self.backend,
                machines=self.machines,
                boundary=self.boundary,
                firewall=self.firewall,
                guests=self.guests,
                mirrors=self.mirrors,
                deploy_inputs=self.deploy_inputs,
                spares=self.spares,
                record=record,
                owner=owner,
                log=output,
                progress=Progress(
                    output, lambda steps: self.store.deploys.update(record.id, steps=steps)
                ),
                deadline=deadline,
            )
            try:
                yield attempt
            except Unwanted:
                output.say("Cancelled.")
                attempt.outcome = Cancelled()
            except Exception as error:
                attempt.outcome = self._outcome_of(error, record, output)

    def finish(self, record: Deploy, *, succeeded: bool = False) -> None:
        """End a deploy's record, in the transaction that records what it means for its owner."""
        status: Final = "succeeded" if succeeded else "failed" if record.error else "cancelled"
        if succeeded:
            discard_step_snapshots(self.store, record.owner_id, "a deploy has succeeded")
        metrics.DEPLOYS.labels(status).observe((now() - record.created_at).total_seconds())
        self.store.deploys.update(record.id, status=status, finished_at=now())

    def _outcome_of(self, error: Exception, record: Deploy, output: Log) -> Outcome:
        """Log the error. Unless the deploy is worth another try, put it on the record too."""
        if not isinstance(error, PreviewerError):
            log.exception("a deploy met an unexpected error", extra={"deploy": record.id})
        transient = isinstance(error, Unavailable | Stopped)
        lasting = self._lack_of_memory(record.owner_id) if transient else None
        output.say(message := output.redact(explain(lasting or error)))
        if transient and not lasting and (pause := BACKOFF.pause_after(self._failures(record))):
            return Interrupted(pause)
        self.store.deploys.update(record.id, error=message)
        return Failed(refused=isinstance(error, Forbidden | Invalid))

    def _lack_of_memory(self, id: str) -> DeployFailed | None:
        """Return the failure of a machine that was stopped as a whole for lack of memory."""
        with suppress(PreviewerError):
            if (machine := self.backend.machine(id)) and machine.out_of_memory:
                return DeployFailed(
                    "The machine ran out of memory, and was stopped.",
                    f"Raise machine.memory, which is {format_size(machine.shape.memory)}.",
                )
        return None

    def _failures(self, record: Deploy) -> int:
        """Count this attempt, and those just before it at the same commit that were cut short."""
        earlier = self.store.deploys.newest(BACKOFF.tries, owner_id=record.owner_id)[1:]
        cut_short = (record.generation, "cancelled")
        return 1 + sum((each.generation, each.status) == cut_short for each in earlier)


def _throttled(is_unwanted: Callable[[], bool]) -> Callable[[], bool]:
    """Return a check that reads the database at most every RECHECK_SECONDS."""
    next_look = 0.0

    def check() -> bool:
        nonlocal next_look
        if time.monotonic() < next_look:
            return False
        if is_unwanted():
            return True
        next_look = time.monotonic() + RECHECK_SECONDS
        return False

    return check
