"""Keeping a machine's disk as a checkpoint, so that a closed or expired preview needs none."""

from dataclasses import dataclass

from previewer.common.protocol import Snapshot
from previewer.server.machines.claims import (
    discard_base_views,
    discard_reviews,
    discard_snapshot,
    discard_step_snapshots,
)
from previewer.server.machines.gates import Gates
from previewer.server.machines.machines import Machines
from previewer.server.model import Checkpoint, Preview, Reason, new_id, now
from previewer.server.previews import checkpoints, transitions
from previewer.server.previews.lifecycle import Lifecycle
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.retention import has_waiting_data
from previewer.server.store import Store


@dataclass(frozen=True, kw_only=True)
class Shelving:
    store: Store
    previews: PreviewRecords
    machines: Machines
    gates: Gates
    lifecycle: Lifecycle

    def shelve(self, preview: Preview) -> None:
        """Leave the preview expired, with its data in its fallback. The machine is dropped next.

        Until then the machine is not disturbed, so a push, a command or a reopening can still
        call this off.
        """
        store, id = self.store, preview.id
        if not (preview.spec.closed_at or self.gates.hold_if_idle(id, preview.active_at)):
            return
        self.lifecycle.close_gate(id)
        snapshot = self._save_disk(id) if preview.status.release else None
        self.lifecycle.record_any_crash(preview)
        with store.transaction():
            if self._is_called_off(preview):
                self._withdraw(id)
            else:
                self._record(preview, snapshot)

    def _save_disk(self, id: str) -> Snapshot:
        # Each try takes a new snapshot, since visitors may have written after an earlier try.
        snapshot_id = new_id()
        with self.store.transaction():
            self._withdraw(id)
            self.previews.record(id, transitions.saves_to, snapshot_id)
        return self.machines.rescue(id, snapshot_id, disk_only=True)

    def _withdraw(self, id: str) -> None:
        """Give up the snapshot of an unfinished try, while the machine still has the data."""
        if saving := self.store.previews.get(id).status.saving:
            discard_snapshot(self.store, saving, "the machine was kept after all", id)
            self.previews.record(id, transitions.saves_to, None)

    def _is_called_off(self, preview: Preview) -> bool:
        current = self.store.previews.get(preview.id)
        if current.spec != preview.spec:
            return True
        if self.store.commands.count(owner_id=preview.id, status="pending"):
            return True
        used = current.active_at != preview.active_at or self.gates.waiting(preview.id)
        return used and not preview.spec.closed_at

    def _record(self, preview: Preview, snapshot: Snapshot | None) -> None:
        store, id, release = self.store, preview.id, preview.status.release
        reason: Reason = "closed" if preview.spec.closed_at else "expired"
        kept: Checkpoint | None = None
        if snapshot and release:
            kept = checkpoints.keep(
                store, id, release, snapshot.id, reason, reason, snapshot.memory_lost
            )
        discard_step_snapshots(store, id, f"the preview is {reason}")
        discard_base_views(store, id, f"the preview is {reason}")
        discard_reviews(store, id, f"the preview is {reason}")
        preview = self.previews.record(id, transitions.expired, preview.spec.generation, kept)
        waits = has_waiting_data(preview, store.checkpoints.all(preview_id=id))
        self.previews.wait_from(id, now() if waits else None)
        if reason == "expired":
            self.previews.add_event(id, "expired")
