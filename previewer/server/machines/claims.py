"""Which snapshots the database has a use for, and the record by which it gives one up.

A snapshot that is neither claimed nor given up is an orphan, and is kept.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from previewer.server.model import Preview, Removal
from previewer.server.store import Store
from previewer.server.store.table import Table

# 0.1's backups took snapshots that no record claims, and left them behind when they were killed.
BACKUP_PREFIX = "backup-"


def snapshots_of(store: Store, owner_id: str) -> list[str]:
    """Return the id of every snapshot that is the owner's, or may be about to become so."""
    owner = store.workload(owner_id)
    rows = (table.ids(**{column: owner_id}, **state) for table, column, state in _claims(store))
    return [*chain.from_iterable(rows), *(_named_by(owner) if isinstance(owner, Preview) else ())]


def live_workloads(store: Store) -> list[str]:
    return [*store.previews.ids(gone=False), *store.builders.ids(gone=False)]


def claimed_snapshots(store: Store) -> set[str]:
    """Return the ids of the live workloads' snapshots and of the bases."""
    live = set(live_workloads(store))
    rows = (table.pairs(column, **state) for table, column, state in _claims(store))
    return {
        *(id for id, owner_id in chain.from_iterable(rows) if owner_id in live),
        *chain.from_iterable(map(_named_by, store.previews.all(gone=False))),
        *store.bases.ids(),
    }


def _claims(store: Store) -> list[tuple[Table[Any], str, dict[str, object]]]:
    """Return each table whose ids are snapshots', its owner's column, and which rows count."""
    return [
        (store.checkpoints, "preview_id", {}),
        (store.deploys, "owner_id", {"status": "running"}),
        (store.commands, "owner_id", {"status": "pending"}),
        (store.step_snapshots, "owner_id", {}),
        (store.base_views, "preview_id", {}),
        (store.comparisons, "preview_id", {"finished": False}),
        (store.reviews, "preview_id", {"finished": False}),
    ]


def _named_by(preview: Preview) -> list[str]:
    start, saving = preview.spec.start, preview.status.saving
    return [*([start.snapshot_id] if start else []), *([saving] if saving else [])]


def discard_snapshot(
    store: Store, snapshot_id: str, reason: str, preview_id: str | None = None
) -> None:
    """Record that a snapshot may be deleted. Call this in the transaction that ends its claim."""
    store.removals.put(Removal(id=snapshot_id, reason=reason, preview_id=preview_id))


def discard_step_snapshots(
    store: Store, owner_id: str, reason: str, ids: Sequence[str] | None = None
) -> None:
    """Give up the owner's step snapshots with these ids, or with None all of them."""
    for id in store.step_snapshots.ids(owner_id=owner_id) if ids is None else ids:
        with store.transaction():
            store.step_snapshots.delete(id=id)
            discard_snapshot(
                store, id, reason, owner_id if store.previews.count(id=owner_id) else None
            )


def discard_base_views(store: Store, preview_id: str, reason: str) -> None:
    with store.transaction():
        for id in store.base_views.ids(preview_id=preview_id):
            store.base_views.delete(id=id)
            discard_snapshot(store, id, reason)


def discard_reviews(store: Store, preview_id: str, reason: str) -> None:
    with store.transaction():
        for id in store.reviews.ids(preview_id=preview_id, finished=False):
            discard_snapshot(store, id, reason)
        store.reviews.delete(preview_id=preview_id)
