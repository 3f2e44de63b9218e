"""The ways in which a preview loses its data. Each is on record before anything is deleted."""

import logging
from dataclasses import dataclass

from previewer.server.deploy.logs import DeployLogs
from previewer.server.machines.backend import Backend
from previewer.server.machines.claims import discard_snapshot, snapshots_of
from previewer.server.machines.gates import Gates
from previewer.server.machines.machines import Machines
from previewer.server.model import Preview, own_origin
from previewer.server.previews import checkpoints, transitions
from previewer.server.previews.records import PreviewRecords
from previewer.server.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Teardown:
    store: Store
    previews: PreviewRecords
    backend: Backend
    machines: Machines
    gates: Gates
    logs: DeployLogs

    def forget_machine(self, preview: Preview) -> None:
        """Record that the preview's machine is gone from its node, so that it is built anew."""
        log.error("a preview's machine is gone from its node", extra={"preview": preview.name})
        self.gates.hold(preview.id)
        notice = "The machine was lost with its data, so the preview was built anew."
        with self.store.transaction():
            self.previews.record(preview.id, transitions.machine_lost, notice)
            self.previews.add_event(preview.id, "lost")
            checkpoints.protect_all(self.store, preview.id)

    def tear_down(self, preview: Preview) -> None:
        store, id = self.store, preview.id
        self.gates.forget(id)
        with store.transaction():
            for snapshot_id in snapshots_of(store, id):
                discard_snapshot(store, snapshot_id, "the preview was removed", id)
            store.checkpoints.delete(preview_id=id)
            store.step_snapshots.delete(owner_id=id)
            store.base_views.delete(preview_id=id)
            store.comparisons.delete(preview_id=id)
            store.reviews.delete(preview_id=id)
            store.secrets.delete(origin=own_origin(id))
            self.previews.abort_work(id, "The preview was removed.")
        self.machines.remove(id)
        self.collect(preview)
        self.logs.remove_all(id)
        self.previews.record(id, transitions.torn_down)

    def collect(self, preview: Preview) -> None:
        """Delete the snapshots that the preview has given up. The sweep watches for late copies."""
        given_up = self.store.removals.ids(preview_id=preview.id)
        for snapshot_id in given_up:
            self.backend.remove_snapshot(snapshot_id)
        self.store.removals.update_each(given_up, preview_id=None)
