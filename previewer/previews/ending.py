"""The ways in which a preview loses its machine. Each is on record before anything is deleted."""

import logging
from dataclasses import dataclass

from previewer.deploy.logs import DeployLogs
from previewer.machines.backend import Backend
from previewer.machines.claims import (
    give_up,
    give_up_base_views,
    give_up_step_snapshots,
    snapshots_of,
)
from previewer.model import Preview, own_origin
from previewer.previews import checkpoints, transitions
from previewer.previews.gates import Gates
from previewer.previews.records import Previews
from previewer.previews.retention import expendable_at_expiry
from previewer.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Endings:
    store: Store
    previews: Previews
    backend: Backend
    gates: Gates
    logs: DeployLogs

    def expire(self, preview: Preview) -> None:
        """The machine is dropped next."""
        store, id = self.store, preview.id
        if not self.gates.hold_if_idle(id, preview.active_at):
            return
        with store.transaction():
            # A push, a command or `keep` may have come since the decision.
            if store.previews.get(id) != preview:
                return
            for checkpoint in expendable_at_expiry(store.checkpoints.all(preview_id=id)):
                if checkpoint.name != preview.status.fallback:
                    checkpoints.remove(store, checkpoint, "the preview expired")
            give_up_step_snapshots(store, id, "the preview expired")
            give_up_base_views(store, id, "the preview expired")
            self.previews.give_up_start(preview, "the preview expired")
            self.previews.record(id, transitions.expired, preview.spec.generation)

    def forget_machine(self, preview: Preview) -> None:
        log.error("a preview's machine is gone from its node", extra={"preview": preview.name})
        self.gates.hold(preview.id)
        notice = "The machine was lost with its data, so the preview was built anew."
        self.previews.record(preview.id, transitions.machine_lost, notice)

    def tear_down(self, preview: Preview) -> None:
        store, id = self.store, preview.id
        self.gates.forget(id)
        with store.transaction():
            for snapshot_id in snapshots_of(store, id):
                give_up(store, snapshot_id, "the preview was removed", id)
            store.checkpoints.delete(preview_id=id)
            store.step_snapshots.delete(owner_id=id)
            store.base_views.delete(preview_id=id)
            store.comparisons.delete(preview_id=id)
            store.secrets.delete(origin=own_origin(id))
            self.previews.abort_work(id, "The preview was removed.")
        self.backend.remove(id)
        self.collect(preview)
        self.logs.remove_all(id)
        self.previews.record(id, transitions.torn_down)

    def collect(self, preview: Preview) -> None:
        """Delete the snapshots that it has given up. The sweep watches for late copies."""
        given_up = self.store.removals.ids(preview_id=preview.id)
        for snapshot_id in given_up:
            self.backend.remove_snapshot(snapshot_id)
        self.store.removals.update_each(given_up, preview_id=None)
