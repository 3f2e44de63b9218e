"""Commands other than deploys. A snapshot takes its command's id, so each can be repeated."""

from previewer.errors import Conflict, Invalid
from previewer.lifecycle import checkpoints, egress, power
from previewer.lifecycle.context import Context
from previewer.lifecycle.decide import DEPLOYING_COMMANDS
from previewer.lifecycle.retention import MAX_NAMED
from previewer.model import Command, CommandKind, Preview, Release, Start, State
from previewer.names import check_checkpoint_name, check_name


def check(context: Context, preview: Preview, kind: CommandKind, name: str) -> None:
    """Refuse what cannot work. Asked when a command arrives, and again when its turn comes."""
    store = context.store
    if kind in DEPLOYING_COMMANDS and preview.parked:
        raise Conflict(
            "Its pull request no longer passes the filters, so it gets no deploys.",
            "The comment on the pull request says why.",
        )
    if preview.unavailable_since and kind != "reset":
        raise Conflict(
            f"The node of {preview.name} is unreachable.",
            "Wait for it, or `reset` to build the preview elsewhere without its data.",
        )
    if preview.wanted_sha is None:
        raise Conflict(
            "No commit of this fork has been approved.", "The comment on its pull request says how."
        )
    if preview.source == "base" and kind != "reset":
        raise Conflict(
            f"{preview.name} only builds bases.", "`previewer reset` has it start afresh."
        )
    if preview.state is State.EXPIRED and kind in (*DEPLOYING_COMMANDS, "restore"):
        context.previews.check_room(fork=preview.fork)
    if kind == "clone":
        context.previews.check_room_for(check_name(name))
    elif kind in ("restore", "remove_checkpoint"):
        # A command that is still waiting may be about to save it.
        if not store.commands.count(preview_id=preview.id, status="pending"):
            checkpoints.find(store, preview, name)
    elif kind == "checkpoint":
        if store.checkpoints.count(preview_id=preview.id, name=check_checkpoint_name(name)):
            raise Conflict(
                f"{preview.name} already has a checkpoint {name}.",
                "Choose another name, or remove that one first.",
            )
        if store.checkpoints.count(preview_id=preview.id, reason="manual") >= MAX_NAMED:
            raise Conflict(
                f"{preview.name} already has {MAX_NAMED} named checkpoints.",
                "Remove one with `previewer checkpoint rm`.",
            )
    elif name:
        raise Invalid(f"The command {kind} takes no name.", "Leave it out.")


def execute(context: Context, preview: Preview, command: Command) -> None:
    name = command.name or ""
    check(context, preview, command.kind, name)
    match command.kind:
        case "checkpoint":
            _save(context, preview, command, name)
        case "restore":
            _restore(context, preview, command, name)
        case "clone":
            _clone(context, preview, command, name)
        case "remove_checkpoint":
            checkpoint = checkpoints.find(context.store, preview, name)
            with context.store.transaction():
                context.store.checkpoints.delete(id=checkpoint.id)
                context.previews.finish(command)
            context.node.remove_snapshot(checkpoint.id)
        case "sleep":
            power.sleep(context, preview)
            context.previews.finish(command)
        case "wake":
            _require_data(preview)
            power.serve(context, preview)
            context.previews.finish(command)


def _save(context: Context, preview: Preview, command: Command, name: str) -> None:
    release = _capture(context, preview, command)
    with context.store.transaction():
        checkpoints.keep(context.store, preview.id, release, command.id, "manual", name)
        context.previews.finish(command)


def _clone(context: Context, preview: Preview, command: Command, name: str) -> None:
    release = _capture(context, preview, command)
    with context.store.transaction():
        copy = context.previews.create(
            name, "copy", preview.origin, release.sha, isolated=preview.isolated
        )
        start = Start(snapshot_id=command.id, release=release)
        context.previews.want(
            copy.id, copy_of=start, egress=preview.egress, runtime=preview.runtime
        )
        context.previews.finish(command)


def _restore(context: Context, preview: Preview, command: Command, name: str) -> None:
    store = context.store
    target = checkpoints.find(store, preview, name)
    power.close_gate(context, preview)
    if preview.release and not store.checkpoints.count(id=command.id):
        release = _capture(context, preview, command)
        checkpoints.keep(store, preview.id, release, command.id, "restore", "before-restore")
    power.make_room(context, preview, target.release.project.machine.memory)
    started = context.node.restore(preview.id, target.id)
    egress.apply(context, preview.id, target.release.project)
    preview = context.previews.record(
        preview.id,
        state=State.RUNNING,
        release=target.release,
        restored=target.name,
        settled_sha=preview.wanted_sha,
        error=None,
        notice=None,
    )
    power.settle(context, preview, started)
    context.previews.finish(command)
    context.traffic.reopen(preview.id)
    checkpoints.prune(context, preview)


def _capture(context: Context, preview: Preview, command: Command) -> Release:
    release = _require_data(preview)
    power.start(context, preview)
    context.node.capture(preview.id, command.id)
    return release


def _require_data(preview: Preview) -> Release:
    if preview.state is State.EXPIRED:
        raise Conflict(f"{preview.name} has expired.", "`previewer redeploy` brings it back.")
    if preview.release is None:
        raise Conflict(f"{preview.name} has no data yet.", "Wait until a deploy has succeeded.")
    return preview.release
