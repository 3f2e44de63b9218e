"""A deploy as a transaction: it either commits, or the machine goes back to what it was.

Hold traffic, drain, snapshot, record the intent, update, check health, record the commit, reopen.
A kill at any point leaves a `running` row, which `conclude` rolls back.
"""

import time

from previewer.deploy.commit import read_commit, read_risks
from previewer.deploy.deadline import Cancelled, Deadline, DeployFailed
from previewer.deploy.keys import identity_of
from previewer.deploy.logs import Log
from previewer.deploy.plan import Plan, plan_deploy, preview_variables
from previewer.deploy.rollout import Progress, Rollout
from previewer.errors import NoRoom, PreviewerError, Unavailable
from previewer.lifecycle import checkpoints, power
from previewer.lifecycle.beginning import Beginning, choose_beginning
from previewer.lifecycle.context import Context
from previewer.model import Checkpoint, Command, Deploy, Preview, Release, Start, State, now
from previewer.protocol import NewMachine, Shape, Started

# A guest that runs out of memory looks like a passing fault, so those are not retried for ever.
ATTEMPTS = 3
RECHECK_SECONDS = 0.1


def deploy(context: Context, preview: Preview, command: Command | None) -> None:
    with context.store.transaction():
        record = context.store.deploys.add(Deploy(preview_id=preview.id, sha=preview.wanted_sha))
        if command:
            context.store.commands.update(command.id, deploy_id=record.id)
        context.previews.record(preview.id, state=State.DEPLOYING)
    with context.logs.writing(record, context.settings.limits.log) as log:
        try:
            release = _Attempt(context, preview, record, command, log).run()
        except Cancelled:
            log.say("Cancelled.")
        except PreviewerError as error:
            log.say(str(error))
            if isinstance(error, Unavailable) and _interruptions(context, record) < ATTEMPTS - 1:
                raise
            context.store.deploys.update(record.id, error=str(error))
        else:
            log.say(f"{release.sha[:7]} is serving.")
            _commit(context, preview, context.store.deploys.get(record.id), release)


def conclude(context: Context, preview: Preview, record: Deploy) -> None:
    """End a deploy that did not commit. With an error it has failed; without, it may be retried."""
    if record.rollback_id:
        power.close_gate(context, preview)
        power.settle(context, preview, context.node.restore(preview.id, record.rollback_id))
    with context.store.transaction():
        if record.error:
            _finish(context, record, "failed")
            context.previews.record(preview.id, settled_sha=record.sha, error=record.error)
        else:
            # The next attempt saves the same data again.
            context.store.checkpoints.delete(id=record.id)
            record = context.store.deploys.update(
                record.id, status="cancelled", checkpoint=None, finished_at=now()
            )
        idle = State.FAILED if record.error else State.WAITING
        context.previews.record(preview.id, state=State.RUNNING if preview.release else idle)
    _tidy(context, preview, record)


class _Attempt:
    def __init__(
        self, context: Context, preview: Preview, record: Deploy, command: Command | None, log: Log
    ) -> None:
        self._context = context
        self._node = context.node
        self._preview = preview
        self._record = record
        self._kind = command.kind if command else "deploy"
        self._log = log
        self._progress = Progress(log, lambda steps: self._note(steps=steps))
        self._deadline = Deadline(self._superseded).within(
            context.settings.limits.build_time, "The deploy", "The operator sets limits.build_time."
        )
        self._next_look = 0.0

    def run(self) -> Release:
        context, preview, settings = self._context, self._preview, self._context.settings
        mirror = context.mirrors[preview.origin]
        commit = read_commit(mirror, self._record.sha, settings.limits)
        saved = context.store.checkpoints.all(preview_id=preview.id)
        beginning = choose_beginning(preview, commit, saved, reset=self._kind == "reset")
        variables = preview_variables(settings, preview, commit.sha, commit.project)
        plan = plan_deploy(commit, variables, beginning.release, rerun=self._kind == "redeploy")
        risks = read_risks(mirror, commit, preview.release, settings.limits)
        self._note(rewind=beginning.rewind, migrates=plan.migrates, risks=risks)

        if preview.release:
            with self._progress.step("checkpoint"):
                self._secure(preview.release, beginning, plan)
        self._resize(self._begin(beginning, plan), plan.project.machine.shape)
        Rollout(settings, self._node, mirror, preview, plan, self._progress, self._deadline).run()
        self._deadline.check()
        return plan.release

    def _secure(self, serving: Release, beginning: Beginning, plan: Plan) -> None:
        """Nothing touches the machine until the way back is recorded."""
        store, preview, id = self._context.store, self._preview, self._record.id
        power.close_gate(self._context, preview)
        try:
            self._node.start(preview.id)
            self._node.capture(preview.id, id)
        except NoRoom as error:
            message = f"No checkpoint could be taken, so nothing was changed. {error.message}"
            raise DeployFailed(message, error.hint) from error
        reason = beginning.displaces or ("migration" if plan.migrates else None)
        name = "before-reset" if reason == "reset" else f"before-{plan.sha[:7]}"
        with store.transaction():
            kept = reason and checkpoints.keep(store, preview.id, serving, id, reason, name)
            self._note(rollback_id=id, checkpoint=kept.name if kept else None)
        if kept:
            self._log.say(f"The present data is kept as the checkpoint {kept.name}.")

    def _begin(self, beginning: Beginning, plan: Plan) -> Started:
        id, source = self._preview.id, beginning.source
        if beginning.rewind:
            paths = ", ".join(beginning.rewind.paths[:10])
            self._log.say(f"Applied migrations were edited, renamed or removed: {paths}")
        if isinstance(source, Release):
            return self._node.start(id)
        if isinstance(source, Checkpoint):
            with self._progress.step(f"rewind to {source.name}"):
                return self._node.restore(id, source.id)
        with self._progress.step("create the machine"):
            if isinstance(source, Start):
                snapshot_id = source.snapshot_id
            else:
                snapshot_id = self._node.template(plan.project.machine.shape, self._relay).id
            # The machine's data is in the checkpoint, or else it never served.
            self._node.remove(id)
            new = NewMachine(snapshot=snapshot_id, identity=identity_of(self._preview))
            started = self._node.create(id, new)
        self._context.previews.record(id, runtime=started.machine.runtime)
        return started

    def _resize(self, started: Started, wanted: Shape) -> None:
        if started.memory_lost:
            self._log.say(f"The machine started from its disk. {started.memory_lost}")
        present = started.machine.shape
        wanted = wanted.model_copy(update={"disk": max(wanted.disk, present.disk)})
        if wanted != present:
            with self._progress.step("resize the machine"):
                self._node.reshape(self._preview.id, wanted)

    def _relay(self, line: str) -> None:
        self._deadline.check()
        self._log.output(f"{line}\n".encode() if line else b"")

    def _note(self, **changes: object) -> None:
        self._context.store.deploys.update(self._record.id, **changes)

    def _superseded(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        preview = self._context.store.previews.get(self._preview.id)
        unwanted = preview.removed_at or preview.parked or preview.wanted_sha != self._record.sha
        if unwanted or self._context.stopping.is_set():
            return True
        self._next_look = time.monotonic() + RECHECK_SECONDS
        return False


def _commit(context: Context, preview: Preview, record: Deploy, release: Release) -> None:
    with context.store.transaction():
        _finish(context, record, "succeeded")
        serving = context.previews.record(
            preview.id,
            state=State.RUNNING,
            release=release,
            settled_sha=record.sha,
            copy_of=None,
            restored=None,
            error=None,
            notice=None,
        )
    context.traffic.reopen(preview.id)
    if preview.copy_of:
        context.node.remove_snapshot(preview.copy_of.snapshot_id)
    _tidy(context, serving, record)


def _finish(context: Context, record: Deploy, status: str) -> None:
    context.store.deploys.update(record.id, status=status, finished_at=now())
    for command in context.store.commands.all(deploy_id=record.id):
        context.previews.finish(command, record.error)


def _tidy(context: Context, preview: Preview, record: Deploy) -> None:
    if record.rollback_id and not record.checkpoint:
        context.node.remove_snapshot(record.rollback_id)
    checkpoints.prune(context, preview)


def _interruptions(context: Context, record: Deploy) -> int:
    earlier = context.store.deploys.all(preview_id=record.preview_id)[-ATTEMPTS:-1]
    return sum(each.sha == record.sha and each.status == "cancelled" for each in earlier)
