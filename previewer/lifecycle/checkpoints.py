"""A preview's checkpoints: a row here, and a snapshot with the same id on the node."""

import itertools

from previewer.errors import NotFound
from previewer.lifecycle.context import Context
from previewer.lifecycle.retention import expendable
from previewer.model import Checkpoint, Preview, Reason, Release
from previewer.store import Store


def find(store: Store, preview: Preview, name: str) -> Checkpoint:
    if checkpoint := store.checkpoints.last(preview_id=preview.id, name=name):
        return checkpoint
    names = ", ".join(each.name for each in store.checkpoints.all(preview_id=preview.id))
    raise NotFound(
        f"{preview.name} has no checkpoint {name!r}.", f"It has {names or 'none at all'}."
    )


def keep(
    store: Store, preview_id: str, release: Release, snapshot_id: str, reason: Reason, name: str
) -> Checkpoint:
    """Record a snapshot, with a number after its name if that is taken."""
    with store.transaction():
        taken = {each.name for each in store.checkpoints.all(preview_id=preview_id)}
        names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
        return store.checkpoints.add(
            Checkpoint(
                id=snapshot_id,
                preview_id=preview_id,
                name=next(each for each in names if each not in taken),
                reason=reason,
                release=release,
            )
        )


def remove(context: Context, checkpoint: Checkpoint) -> None:
    # The row goes first. The sweep removes a snapshot that has none.
    context.store.checkpoints.delete(id=checkpoint.id)
    context.node.remove_snapshot(checkpoint.id)


def prune(context: Context, preview: Preview) -> None:
    checkpoints = context.store.checkpoints.all(preview_id=preview.id)
    asked_for = {
        each.name for each in context.store.commands.all(preview_id=preview.id, status="pending")
    }
    for checkpoint in expendable(checkpoints, preview.release):
        if checkpoint.name not in {preview.restored, *asked_for}:
            remove(context, checkpoint)


def snapshots_of(store: Store, preview: Preview) -> list[str]:
    """Every snapshot that is the preview's, or may be about to become so."""
    return [
        *store.checkpoints.ids(preview_id=preview.id),
        *store.deploys.ids(preview_id=preview.id, status="running"),
        *store.commands.ids(preview_id=preview.id, status="pending"),
        *([preview.copy_of.snapshot_id] if preview.copy_of else []),
    ]
