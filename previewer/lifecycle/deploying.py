"""A deploy as a transaction: it either commits, or the machine goes back to what it was.

Hold traffic, drain, snapshot, record the intent, update, check health, record the commit. The
worker reopens the gate afterwards. A kill at any point leaves a `running` row for `conclude`.
"""

import logging
import time
from collections.abc import Callable, Sequence

from previewer.config.project import FILE_NAME, Project
from previewer.config.settings import Limits
from previewer.deploy.deadline import Cancelled, Deadline, DeployFailed
from previewer.deploy.keys import identity_of
from previewer.deploy.plan import Plan, plan_deploy, preview_variables
from previewer.deploy.rollout import Progress, Rollout
from previewer.errors import Invalid, PreviewerError, Unavailable
from previewer.lifecycle import power
from previewer.lifecycle.context import Context
from previewer.model import Command, Deploy, Preview, Release, State, now
from previewer.protocol import MIB, NewMachine

log = logging.getLogger(__name__)

# A guest that runs out of memory looks like a passing fault, so those are not retried for ever.
ATTEMPTS = 3
RECHECK_SECONDS = 0.1


def deploy(context: Context, preview: Preview, command: Command | None) -> None:
    store = context.store
    with store.transaction():
        attempt = store.deploys.add(Deploy(preview_id=preview.id, sha=preview.wanted_sha))
        if command:
            store.commands.update(command.id, deploy_id=attempt.id)
        context.previews.record(preview.id, state=State.DEPLOYING)
    deadline = Deadline(_superseded(context, attempt)).within(
        context.settings.limits.build_time, "The deploy", "The operator sets limits.build_time."
    )
    with context.logs.writing(attempt, context.settings.limits.log) as output:
        progress = Progress(output, lambda steps: store.deploys.update(attempt.id, steps=steps))
        try:
            plan = _plan(context, preview, rerun=bool(command and command.kind == "redeploy"))
            if preview.release:
                _secure_machine(context, preview, attempt, plan, progress)
            else:
                _create_machine(context, preview, plan, progress, deadline)
            mirror = context.mirrors[preview.origin]
            Rollout(context.settings, context.node, mirror, preview, plan, progress, deadline).run()
            deadline.check()
        except Cancelled:
            output.say("Cancelled.")
        except PreviewerError as error:
            output.say(str(error))
            if isinstance(error, Unavailable) and _interruptions(context, attempt) < ATTEMPTS - 1:
                raise
            store.deploys.update(attempt.id, error=str(error))
        else:
            output.say(f"{plan.sha[:7]} is serving.")
            _commit(context, store.deploys.get(attempt.id), plan.release)


def conclude(context: Context, preview: Preview, attempt: Deploy) -> None:
    """End a deploy that did not commit. With an error it has failed; without, it may be retried."""
    if attempt.rollback_id:
        power.close_gate(context, preview)
        power.settle(context, preview, context.node.restore(preview.id, attempt.rollback_id))
    store = context.store
    with store.transaction():
        status = "failed" if attempt.error else "cancelled"
        store.deploys.update(attempt.id, status=status, finished_at=now())
        if attempt.error:
            _finish_commands(context, attempt, attempt.error)
            context.previews.record(preview.id, settled_sha=attempt.sha, error=attempt.error)
        idle = State.FAILED if attempt.error else State.WAITING
        context.previews.record(preview.id, state=State.RUNNING if preview.release else idle)
    if attempt.rollback_id:
        context.node.remove_snapshot(attempt.rollback_id)


def _plan(context: Context, preview: Preview, *, rerun: bool) -> Plan:
    mirror, sha = context.mirrors[preview.origin], preview.wanted_sha
    if (project := mirror.project(sha)) is None:
        raise DeployFailed(f"The commit has no {FILE_NAME}.", "Commit one at its root.")
    check_limits(project, context.settings.limits)
    files = mirror.files(sha, context.settings.limits.source)
    variables = preview_variables(context.settings, preview, sha, project)
    return plan_deploy(sha, project, files, variables, preview.release, rerun=rerun)


def check_limits(project: Project, limits: Limits) -> None:
    for key, unit, size in (("cpus", "", 1), ("memory", " MiB", MIB), ("disk", " MiB", MIB)):
        asked, allowed = getattr(project.machine, key), getattr(limits, key)
        if asked > allowed:
            raise Invalid(
                f"machine.{key} is {asked // size}{unit}, and this server allows "
                f"{allowed // size}{unit}.",
                f"Lower it, or ask the operator to raise limits.{key}.",
            )


def _create_machine(
    context: Context, preview: Preview, plan: Plan, progress: Progress, deadline: Deadline
) -> None:
    def on_progress(line: str) -> None:
        deadline.check()
        if line:
            progress.log.output(f"{line}\n".encode())

    with progress.step("create the machine"):
        # What an earlier, failed attempt left was never served, so it holds nobody's data.
        context.node.remove(preview.id)
        template = context.node.template(plan.project.machine.shape, on_progress)
        new = NewMachine(snapshot=template.id, identity=identity_of(preview))
        started = context.node.create(preview.id, new)
        context.previews.record(preview.id, runtime=started.machine.runtime)


def _secure_machine(
    context: Context, preview: Preview, attempt: Deploy, plan: Plan, progress: Progress
) -> None:
    with progress.step("checkpoint"):
        power.close_gate(context, preview)
        started = context.node.start(preview.id)
        context.node.capture(preview.id, attempt.id)
        context.store.deploys.update(attempt.id, rollback_id=attempt.id)
    present = started.machine.shape
    wanted = plan.project.machine.shape
    wanted = wanted.model_copy(update={"disk": max(wanted.disk, present.disk)})
    if wanted != present:
        with progress.step("resize the machine"):
            context.node.reshape(preview.id, wanted)


def _commit(context: Context, attempt: Deploy, release: Release) -> None:
    with context.store.transaction():
        context.store.deploys.update(attempt.id, status="succeeded", finished_at=now())
        _finish_commands(context, attempt, None)
        context.previews.record(
            attempt.preview_id,
            state=State.RUNNING,
            release=release,
            settled_sha=attempt.sha,
            error=None,
            notice=None,
        )
    context.traffic.reopen(attempt.preview_id)
    if attempt.rollback_id:
        context.node.remove_snapshot(attempt.rollback_id)


def _finish_commands(context: Context, attempt: Deploy, error: str | None) -> None:
    commands: Sequence[Command] = context.store.commands.all(deploy_id=attempt.id)
    for command in commands:
        status = "failed" if error else "succeeded"
        context.store.commands.update(command.id, status=status, error=error)


def _interruptions(context: Context, attempt: Deploy) -> int:
    earlier = context.store.deploys.all(preview_id=attempt.preview_id)[-ATTEMPTS:-1]
    return sum(each.sha == attempt.sha and each.status == "cancelled" for each in earlier)


def _superseded(context: Context, attempt: Deploy) -> Callable[[], bool]:
    next_look = 0.0

    def superseded() -> bool:
        nonlocal next_look
        if time.monotonic() < next_look:
            return False
        preview = context.store.previews.get(attempt.preview_id)
        unwanted = preview.removed_at or preview.parked or preview.wanted_sha != attempt.sha
        if unwanted or context.stopping.is_set():
            return True
        next_look = time.monotonic() + RECHECK_SECONDS
        return False

    return superseded
