"""A builder's worker: deploy the default branch, and keep the machine's snapshot as a base."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Final

from previewer.common.errors import PreviewerError
from previewer.common.protocol import Machine, Stamp
from previewer.server.bases.allowlist import learn
from previewer.server.bases.catalog import Bases
from previewer.server.bases.waiting import awaited_preview
from previewer.server.deploy.blocked import blocked_hosts
from previewer.server.deploy.bucket import bucket_keys
from previewer.server.deploy.deployer import Deployer
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.logs import DeployLogs
from previewer.server.deploy.outcome import Failed, Interrupted, Outcome, Succeeded
from previewer.server.deploy.start_point import StartPoint
from previewer.server.machines.backend import Backend
from previewer.server.machines.claims import discard_snapshot, discard_step_snapshots
from previewer.server.machines.launch import Instance
from previewer.server.machines.machines import Machines
from previewer.server.machines.slots import BuildSlots
from previewer.server.model import Base, Builder, Command, Deploy, now
from previewer.server.runloop.backoff import Backoff
from previewer.server.runloop.queue import WorkQueue
from previewer.server.store import Store

log = logging.getLogger(__name__)

# Refreshes build on each other. Starting afresh picks up new images, packages and seed data.
COLD_EVERY = timedelta(days=7)
# The pauses after each failure in a row. After the last, only a push or a reset starts a build.
BACKOFF = Backoff.of(60, 5 * 60, 25 * 60)
# An awaited preview calls the builder when it serves, but not when it is removed or expires.
WAIT_RECHECK = timedelta(minutes=1)
MASKING_RECHECK = timedelta(seconds=2)


@dataclass(frozen=True, kw_only=True)
class BaseWorker:
    store: Store
    backend: Backend
    bases: Bases
    deployer: Deployer
    logs: DeployLogs
    slots: BuildSlots
    machines: Machines
    deploy_inputs: DeployInputs
    queue: WorkQueue
    call_preview: Callable[[str], None]
    stopping: threading.Event
    _started_at: datetime = field(default_factory=now)

    def reconcile(self, id: str) -> None:
        if (builder := self.store.builders.last(id=id, gone=False)) is None:
            self.machines.release_slot(id)
            return
        try:
            if unfinished := self.store.deploys.last(owner_id=id, status="running"):
                builder = self._record_end(builder, unfinished, None)
            command = self.store.commands.last(owner_id=id, status="pending")
            due = builder.retry_at is not None and builder.retry_at <= now()
            if builder.removed_at:
                self._tear_down(builder)
            elif awaited_preview(self.store, builder):
                self.machines.remove(id)
                self.queue.add_at(id, now() + WAIT_RECHECK)
            elif self.deploy_inputs.masking_progress(builder):
                self.machines.remove(id)
                self.queue.add_at(id, now() + MASKING_RECHECK)
            elif command or due or not builder.settled or self._may_be_allowed_now(builder):
                if not self.machines.request_slot(
                    Instance.of(builder), background=self._yields(builder)
                ):
                    return
                self._build(builder, command)
            else:
                self.machines.remove(id)
                if builder.retry_at:
                    self.queue.add_at(id, builder.retry_at)
        except Exception:
            self.machines.release_slot(id)
            raise
        self.machines.release_slot(id)

    def _may_be_allowed_now(self, builder: Builder) -> bool:
        """Whether its last build was refused by an earlier server, whose settings may differ."""
        if not builder.was_refused:
            return False
        last = self.store.deploys.last(owner_id=builder.id)
        return last is None or last.status == "cancelled" or last.created_at < self._started_at

    def _yields(self, builder: Builder) -> bool:
        """Whether the build gives way to previews, as it does unless isolated ones wait for it."""
        return not self.bases.lacks_allowlist(builder)

    def _build(self, builder: Builder, command: Command | None) -> None:
        store = self.store
        with store.transaction():
            record = store.deploys.add(
                Deploy(owner_id=builder.id, sha=builder.sha, generation=builder.generation)
            )
            if command:
                discard_step_snapshots(store, builder.id, "the builder was reset")
            if builder.blocked:
                store.builders.update(builder.id, blocked=())
            waiting = store.commands.ids(owner_id=builder.id, status="pending")
            store.commands.update_each(waiting, deploy_id=record.id)
        try:
            outcome = self._deploy(builder, record, cold=bool(command))
            self._record_end(builder, store.deploys.get(record.id), outcome)
        finally:
            self._drop_machine(builder)
        self.bases.collect()
        if isinstance(outcome, Interrupted):
            self.queue.add_at(builder.id, now() + outcome.pause)
        else:
            self.queue.add(builder.id)

    def _deploy(self, builder: Builder, record: Deploy, *, cold: bool) -> Outcome:
        """Deploy the default branch, and take the snapshot that becomes the base."""
        with self.deployer.attempt(record, builder, partial(self._must_stop, builder)) as deploy:
            commit, variables = deploy.read()
            find_base = partial(self.bases.find, builder, commit, variables.values)
            start = StartPoint(None if cold else find_base(max_age=COLD_EVERY))
            own = builder.name, builder.keys.random, *bucket_keys(builder.keys)
            planned = deploy.plan(commit, variables, start, per_clone_values=own)
            success = deploy.roll_out(planned, Stamp(name=builder.name))
            with deploy.progress.step("freeze the machine"):
                self.backend.capture(builder.id, record.id)
            deploy.outcome = success
            deploy.log.say(f"{commit.sha[:7]} is a base.")
        return deploy.outcome

    def _must_stop(self, builder: Builder) -> bool:
        """Whether to cancel a build. A push does not, or a busy branch would never get a base."""
        return (
            self.stopping.is_set()
            or self.store.builders.get(builder.id).removed_at is not None
            or (self.slots.contended and self._yields(builder))
            # Its dump is being replaced, perhaps by one that hides more.
            or self.deploy_inputs.masking_progress(builder) is not None
        )

    def _record_end(self, builder: Builder, record: Deploy, outcome: Outcome | None) -> Builder:
        success = outcome if isinstance(outcome, Succeeded) else None
        store, ended = self.store, bool(success or record.error)
        machine = self._machine_if_known(builder) if ended else None
        with store.transaction():
            self.deployer.finish(record, succeeded=success is not None)
            builder = store.builders.get(builder.id)
            if success and not builder.removed_at:
                self.bases.add(_base_of(builder, record, success))
            else:
                discard_snapshot(store, record.id, "its build did not succeed")
            if builder.isolated and machine is None:
                # The hosts that its steps contacted are unknown, so they must run again.
                discard_step_snapshots(store, builder.id, "its hosts were not learned")
            if not ended or builder.removed_at:
                return builder
            if builder.isolated:
                reached = machine.reached if machine else None
                saw_every_step = bool(success and not (success.base or success.resumed_from))
                learn(store, builder.origin, reached, complete=saw_every_step)
                store.after_commit(lambda: self._call_waiting_previews(builder))
            status: Final = "failed" if record.error else "succeeded"
            commands = store.commands.ids(deploy_id=record.id)
            store.commands.update_each(commands, status=status, error=record.error)
            refused = isinstance(outcome, Failed) and outcome.refused
            failures = builder.failures + 1 if record.error and not refused else 0
            pause = BACKOFF.pause_after(failures)
            return store.builders.update(
                builder.id,
                tried=record.generation,
                error=record.error,
                blocked=blocked_hosts(builder, machine, self.deploy_inputs),
                failures=failures,
                retry_at=now() + pause if pause else None,
            )

    def _machine_if_known(self, builder: Builder) -> Machine | None:
        """Return the builder's machine, for the hosts that it asked for.

        None if the node cannot say.
        """
        with suppress(PreviewerError):
            return self.backend.machine(builder.id)
        return None

    def _call_waiting_previews(self, builder: Builder) -> None:
        for id in self.store.previews.ids(origin=builder.origin, isolated=True, removed_at=None):
            self.call_preview(id)

    def _drop_machine(self, builder: Builder) -> None:
        try:
            self.machines.remove(builder.id)
        except PreviewerError as error:
            log.warning("a builder's machine is left for the sweep", extra={"error": str(error)})

    def _tear_down(self, builder: Builder) -> None:
        self.machines.remove(builder.id)
        self.logs.remove_all(builder.id)
        with self.store.transaction():
            waiting = self.store.commands.ids(owner_id=builder.id, status="pending")
            self.store.commands.update_each(waiting, status="failed", error="It was removed.")
            discard_step_snapshots(self.store, builder.id, "its builder was removed")
            self.store.builders.update(builder.id, gone=True)


def _base_of(builder: Builder, record: Deploy, success: Succeeded) -> Base:
    return Base(
        id=record.id,
        origin=builder.origin,
        isolated=builder.isolated,
        runtime=success.runtime,
        release=success.release,
        holds=success.holds,
        cold_at=success.base.cold_at if success.base else success.resumed_from or now(),
    )
