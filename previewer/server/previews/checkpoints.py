"""A preview's checkpoints: a row here, and a snapshot with the same id on the node."""

import itertools

from previewer.common.config.settings import Limits
from previewer.common.errors import Conflict, NotFound
from previewer.server.machines.claims import discard_snapshot
from previewer.server.model import Checkpoint, Fate, Preview, Reason, Release, Use, UsedName, now
from previewer.server.previews.retention import (
    MAX_NAMED,
    WRITTEN_KEPT,
    expendable,
    expendable_tests,
)
from previewer.server.store import Store


def find(store: Store, preview: Preview, name: str) -> Checkpoint:
    if checkpoint := store.checkpoints.last(preview_id=preview.id, name=name):
        return checkpoint
    names = ", ".join(each.name for each in store.checkpoints.all(preview_id=preview.id))
    raise NotFound(
        f"{preview.name} has no checkpoint {name!r}.", f"It has {names or 'none at all'}."
    )


def check_may_save(store: Store, preview: Preview, name: str) -> None:
    if store.checkpoints.count(preview_id=preview.id, name=name):
        raise Conflict(
            f"{preview.name} already has a checkpoint {name}.",
            "Choose another name, or remove that one first.",
        )
    if store.used_names.count(preview_id=preview.id, name=name, automatic=True):
        raise Conflict(
            f"An earlier checkpoint of {preview.name} was given the name {name}.",
            "Choose another, so that old comments do not point to new data.",
        )
    if store.checkpoints.count(preview_id=preview.id, reason="manual") >= MAX_NAMED:
        raise Conflict(
            f"{preview.name} already has {MAX_NAMED} named checkpoints.",
            "Remove one with `previewer checkpoint rm`.",
        )


def check_room(store: Store, preview: Preview, fate: Fate, limits: Limits) -> None:
    """Refuse a command that needs one automatic checkpoint too many, rather than drop one early."""
    if not (preview.status.release and (fate.saved or fate.migrates)):
        return
    saved = store.checkpoints.all(preview_id=preview.id)
    automatic = sum(each.is_automatic and not each.is_of_copy for each in saved)
    if automatic - len(expendable(saved, _rewindable(preview))) >= limits.checkpoints:
        raise Conflict(
            f"{preview.name} already keeps {limits.checkpoints} automatic checkpoints, and this "
            "needs one more.",
            "Remove some with `previewer checkpoint rm`, or have limits.checkpoints raised.",
        )


def free_name(store: Store, preview_id: str, stem: str) -> str:
    """Return the next automatic name: the stem, with a number if the preview has ever used it."""
    used = {each.name for each in store.used_names.all(preview_id=preview_id)}
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(each for each in names if each not in used)


def keep(
    store: Store,
    preview_id: str,
    release: Release,
    snapshot_id: str,
    reason: Reason,
    name: str,
    memory_lost: str | None = None,
) -> Checkpoint:
    """Record a snapshot of the preview's present data."""
    chosen = reason == "manual"
    with store.transaction():
        preview = store.previews.get(preview_id)
        name = name if chosen else free_name(store, preview_id, name)
        if not store.used_names.count(preview_id=preview_id, name=name):
            store.used_names.add(UsedName(preview_id=preview_id, name=name, automatic=not chosen))
        return store.checkpoints.add(
            Checkpoint(
                id=snapshot_id,
                preview_id=preview_id,
                name=name,
                reason=reason,
                release=release,
                memory_lost=memory_lost,
                use=preview.use,
                loaded_from=preview.loaded_from,
                # The machine goes on with the data from before a migration, unless that loses some.
                safe_until=None if reason == "migration" else now() + WRITTEN_KEPT,
            )
        )


def keep_failed_test(
    store: Store,
    preview_id: str,
    release: Release,
    snapshot_id: str,
    memory_lost: str | None,
) -> Checkpoint:
    """Record a snapshot of a test copy, and remove the oldest of too many such checkpoints."""
    with store.transaction():
        kept = keep(store, preview_id, release, snapshot_id, "test", "failed-test", memory_lost)
        in_use = _names_in_use(store, store.previews.get(preview_id))
        for each in expendable_tests(store.checkpoints.all(preview_id=preview_id)):
            if each.name not in in_use:
                remove(store, each, "retention")
        # No person's write is only here, and the data does not come from the preview's machine.
        return store.checkpoints.update(kept.id, use=Use.UNUSED, loaded_from=None, safe_until=None)


def protect(store: Store, checkpoint_id: str) -> None:
    """Renew a checkpoint's protection, as it has just become the only copy of its data."""
    store.checkpoints.update_each([checkpoint_id], safe_until=now() + WRITTEN_KEPT)


def protect_all(store: Store, preview_id: str) -> None:
    """Protect every checkpoint of a preview that lost its machine, as any may be the only copy."""
    for id in store.checkpoints.ids(preview_id=preview_id):
        protect(store, id)


def remove(store: Store, checkpoint: Checkpoint, reason: str) -> None:
    """Delete a checkpoint, and give up its snapshot.

    Whatever was loaded from the checkpoint now has the only copy of its data, and inherits its use.
    """
    with store.transaction():
        checkpoint = store.checkpoints.get(checkpoint.id)
        for table in (store.checkpoints, store.previews):
            for heir in table.all(loaded_from=checkpoint.id):
                use = max(heir.use, checkpoint.use)
                table.update(heir.id, use=use, loaded_from=checkpoint.loaded_from)
        store.checkpoints.delete(id=checkpoint.id)
        discard_snapshot(store, checkpoint.id, reason, checkpoint.preview_id)


def withdraw(store: Store, checkpoint: Checkpoint) -> None:
    """Remove a cancelled deploy's checkpoint, and free its name for the next attempt."""
    id, name = checkpoint.preview_id, checkpoint.name
    with store.transaction():
        remove(store, checkpoint, "its deploy was cancelled")
        # A command that waits with this name must not meet newer data under it.
        pending = store.commands.all(owner_id=id, status="pending")
        if all(name not in (each.name, each.checkpoint) for each in pending):
            store.used_names.delete(preview_id=id, name=name)


def prune(store: Store, preview: Preview) -> None:
    """Remove the checkpoints that retention lets go, and that nothing is using."""
    in_use = _names_in_use(store, preview)
    # Checkpoints go one at a time, since each removal may raise the use of others.
    while due := [
        each
        for each in expendable(store.checkpoints.all(preview_id=preview.id), _rewindable(preview))
        if each.name not in in_use
    ]:
        remove(store, due[0], "retention")


def _names_in_use(store: Store, preview: Preview) -> set[str | None]:
    pending = store.commands.all(owner_id=preview.id, status="pending")
    compared = store.comparisons.all(preview_id=preview.id, finished=False)
    return {
        preview.status.restored,
        preview.status.fallback,
        *(each.checkpoint or each.name for each in pending),
        *(each.checkpoint for each in compared),
    }


def _rewindable(preview: Preview) -> Release | None:
    """Return the release from which an edit could rewind the data. A branch's is never rewound."""
    return None if preview.branch_id else preview.held
