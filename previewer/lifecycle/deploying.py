"""A deploy as a transaction: it either commits, or the machine goes back to what it was.

Hold traffic, drain, snapshot, record the intent, update, check health, record the commit, reopen.
A kill at any point leaves a `running` row, which `conclude` rolls back.
"""

from previewer import metrics
from previewer.errors import PreviewerError, Stopped, Unavailable
from previewer.lifecycle import bases, checkpoints, egress, power
from previewer.lifecycle.attempt import Attempt
from previewer.lifecycle.context import Context
from previewer.model import Command, Deploy, Preview, Release, State, now
from previewer.runloop.deadline import Cancelled

# A guest that runs out of memory looks like a passing fault, so those are not retried for ever.
ATTEMPTS = 3


def deploy(context: Context, preview: Preview, command: Command | None) -> None:
    assert preview.wanted_sha
    with context.store.transaction():
        record = context.store.deploys.add(Deploy(preview_id=preview.id, sha=preview.wanted_sha))
        if command:
            context.store.commands.update(command.id, deploy_id=record.id)
        context.previews.record(preview.id, state=State.DEPLOYING)
    with context.logs.writing(
        record, context.settings.limits.log, context.redactor(preview)
    ) as log:
        attempt = Attempt(context, preview, record, command, log)
        try:
            release = attempt.run()
        except Cancelled:
            log.say("Cancelled.")
        except PreviewerError as error:
            log.say(str(error))
            passing = isinstance(error, Unavailable | Stopped)
            if passing and _interruptions(context, record) < ATTEMPTS - 1:
                raise
            if preview.source == "base" and preview.isolated:
                egress.learn(context, preview, complete=False)
            context.store.deploys.update(record.id, error=log.redact(str(error)))
        else:
            record = context.store.deploys.get(record.id)
            if preview.source == "base":
                log.say(f"{release.sha[:7]} is a base.")
                if preview.isolated:
                    egress.learn(context, preview, complete=attempt.base is None)
                with context.store.transaction():
                    _finish(context, record, "succeeded")
                    bases.publish(context, preview, record, release, attempt.base)
                bases.collect(context)
            else:
                log.say(f"{release.sha[:7]} is serving.")
                _commit(context, preview, record, release)


def conclude(context: Context, preview: Preview, record: Deploy) -> None:
    """End a deploy that did not commit. With an error it has failed; without, it may be retried."""
    egress.apply(context, preview.id, preview.release.project if preview.release else None)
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
            notice=None if preview.release else preview.notice,
        )
    context.traffic.reopen(preview.id)
    if preview.copy_of:
        context.node.remove_snapshot(preview.copy_of.snapshot_id)
    _tidy(context, serving, record)


def _finish(context: Context, record: Deploy, status: str) -> None:
    metrics.DEPLOYS.labels(status).observe((now() - record.created_at).total_seconds())
    context.store.deploys.update(record.id, status=status, finished_at=now())
    context.previews.record(record.preview_id, active_at=now())
    for command in context.store.commands.all(deploy_id=record.id):
        context.previews.finish(command, record.error)


def _tidy(context: Context, preview: Preview, record: Deploy) -> None:
    if record.rollback_id and not record.checkpoint:
        context.node.remove_snapshot(record.rollback_id)
    checkpoints.prune(context, preview)


def _interruptions(context: Context, record: Deploy) -> int:
    earlier = context.store.deploys.all(preview_id=record.preview_id)[-ATTEMPTS:-1]
    return sum(each.sha == record.sha and each.status == "cancelled" for each in earlier)
