"""The snapshots that copies begin from, and the checkpoint that a failed test leaves.

Each is *held* before it is taken: its removal is on record, in the name of no preview, so nobody
carries it out yet. A server that starts releases them all, and so a kill leaves no orphan.
"""

from contextlib import suppress
from dataclasses import dataclass

from previewer.common.errors import Conflict, PreviewerError
from previewer.server.copies.catalog import Batch, Copies, Copy
from previewer.server.machines.backend import Backend
from previewer.server.machines.claims import discard_snapshot
from previewer.server.model import SCRATCH_PREFIX, Command, Preview, new_id
from previewer.server.previews import checkpoints
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.validation import require_data
from previewer.server.store import Store

HELD = SCRATCH_PREFIX


def check_not_rolled_back(store: Store, preview: Preview) -> None:
    """Refuse a preview that a failed deploy has left on an older commit.

    Tests would pass on that commit, and be taken for the newer one's. A restore clears the error.
    """
    failed, served = store.deploys.last(owner_id=preview.id, status="failed"), require_data(preview)
    if failed and failed.error == preview.status.error and failed.sha != served.sha:
        raise Conflict(
            f"The deploy of {failed.sha[:7]} failed, so {preview.name} still has {served.sha[:7]}.",
            "Deploy a fix. To test the older commit, copy a checkpoint of it.",
        )


@dataclass(frozen=True, kw_only=True)
class Snapshots:
    store: Store
    previews: PreviewRecords
    backend: Backend
    copies: Copies

    def hold(self, id: str) -> None:
        discard_snapshot(self.store, id, "it was only for test copies", HELD)

    def release(self, id: str) -> None:
        """Delete a snapshot if it is held. If the node fails, the sweep does that later."""
        if self.store.removals.count(id=id, preview_id=HELD):
            self.store.removals.update_each([id], preview_id=None)
            with suppress(PreviewerError):
                self.backend.remove_snapshot(id)

    def release_all(self) -> None:
        self.store.removals.update_each(self.store.removals.ids(preview_id=HELD), preview_id=None)

    def capture_preview(self, preview: Preview, command: Command) -> None:
        """Carry out the command `test` on the preview's worker, where no deploy is half done."""
        waiting = (each.batch for each in self.copies.with_machines() if each.is_live)
        if (batch := next((e for e in waiting if e.snapshot_id == command.id), None)) is None:
            self.previews.finish(command, "The test run ended before its copies were made.")
            return
        check_not_rolled_back(self.store, preview)
        batch.release = require_data(preview)
        self.backend.capture(preview.id, command.id, warm=True)
        self._announce(batch)
        self.previews.finish(command)

    def capture_first(self, first: Copy) -> None:
        """Take the snapshot of a batch's first copy, from which the others begin."""
        self.backend.capture(first.id, first.batch.snapshot_id, warm=True)
        self._announce(first.batch)

    def keep(self, copy: Copy) -> str:
        """Keep the copy's machine as a checkpoint of its preview, and return the name of that."""
        store, batch, id = self.store, copy.batch, new_id()
        self.hold(id)
        try:
            lost = self.backend.capture(copy.id, id).memory_lost
            with store.transaction():
                if not (preview := store.previews.last(id=batch.preview_id, removed_at=None)):
                    raise Conflict("The preview was removed.")
                store.removals.delete(id=id)
                kept = checkpoints.keep_failed_test(store, preview.id, batch.release, id, lost)
                self.previews.report_on(preview)
        finally:
            self.release(id)
        # It deletes the snapshot of any checkpoint that this one has displaced.
        self.previews.call_worker(preview.id)
        return kept.name

    def _announce(self, batch: Batch) -> None:
        batch.has_snapshot = True
        self.copies.call_workers(batch.copies)
