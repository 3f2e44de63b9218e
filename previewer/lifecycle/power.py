"""Bringing a preview's machine up, and putting it down."""

from contextlib import suppress
from datetime import timedelta

from previewer import metrics
from previewer.deploy.health import await_health
from previewer.errors import NotFound
from previewer.lifecycle.context import Context
from previewer.model import Preview, State
from previewer.protocol import Started
from previewer.runloop.deadline import Deadline, DeployFailed

DRAIN_SECONDS = 10
ROOM_TIME = timedelta(minutes=10)


def close_gate(context: Context, preview: Preview) -> None:
    context.traffic.hold(preview.id)
    context.traffic.drain(preview.id, DRAIN_SECONDS)


def make_room(context: Context, preview: Preview, memory: int) -> None:
    hint = "Builds hold all of limits.awake_memory. Try again when they are done."
    deadline = _while_wanted(context, preview).within(ROOM_TIME, "Waiting for memory", hint)
    context.memory.reserve(preview.id, memory, deadline)


def start(context: Context, preview: Preview) -> None:
    if preview.release:
        make_room(context, preview, preview.release.project.machine.memory)
    elif machine := context.node.machine(preview.id):
        make_room(context, preview, machine.shape.memory)
    settle(context, preview, context.node.start(preview.id))


@metrics.WAKES.time()
def serve(context: Context, preview: Preview) -> None:
    context.traffic.hold(preview.id)
    start(context, preview)
    context.traffic.reopen(preview.id)
    # Afterwards, so that the request that woke it does not wait for the database's sync.
    if preview.release:
        context.previews.record(preview.id, state=State.RUNNING)


def sleep(context: Context, preview: Preview) -> None:
    close_gate(context, preview)
    with suppress(NotFound):
        context.node.sleep(preview.id)
    if preview.release:
        context.previews.record(preview.id, state=State.ASLEEP)


def forget_machine(context: Context, preview: Preview, notice: str) -> None:
    """The preview is built anew, and says why until the deploy after that one."""
    context.traffic.hold(preview.id)
    context.previews.record(
        preview.id,
        state=State.WAITING,
        release=None,
        settled_sha=None,
        restored=None,
        notice=notice,
    )


def settle(context: Context, preview: Preview, started: Started) -> None:
    """If the machine came up without its memory, say why, and give its app time to start."""
    if started.machine.runtime != preview.runtime:
        context.previews.record(preview.id, runtime=started.machine.runtime)
    if started.memory_lost:
        notice = (
            "The machine's saved memory could not be used, so it started from its disk. "
            f"{started.memory_lost}"
        )
        context.previews.record(preview.id, notice=notice)
    if not started.booted or preview.release is None:
        return
    deadline = _while_wanted(context, preview)
    try:
        await_health(context.settings, context.node, preview, preview.release.project, deadline)
    except DeployFailed as error:
        # Its data is intact, and a shell or a push can mend it, so it is served regardless.
        context.previews.record(preview.id, error=f"After the machine restarted: {error}")


def _while_wanted(context: Context, preview: Preview) -> Deadline:
    return Deadline(
        lambda: (
            context.stopping.is_set()
            or context.store.previews.get(preview.id).removed_at is not None
        )
    )
