"""The writes that were acknowledged, and the first invariant, which judges by them.

Each write can be had back until a person deletes it, or until a date that its users were shown has
passed. Nothing here knows a rule of retention: it knows what people did, and what they were told.
"""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from previewer.server.model import Phase, is_scratch, now
from previewer.server.previews.retention import data_ends_at, kept_until
from tests.simulation.branch_ledger import may_be_closed
from tests.simulation.scheduler import require

# What a reviewer may count on without having read any date.
LEAST_WAIT = timedelta(days=14)
LEAST_WAIT_IF_KEPT = timedelta(days=90)
IDLE_TIME = timedelta(days=7)
# A visit to a preview that is awake is recorded when it next tries to sleep.
UNRECORDED = timedelta(hours=3)
_DATE = re.compile(r"until (\d{4}-\d\d-\d\d \d\d:\d\d) UTC")


@dataclass(frozen=True)
class Write:
    preview_id: str
    at: datetime


class WriteLedger:
    def __init__(self, world):
        self._world = world
        # What people have asked to have deleted. Events add to these.
        self.may_remove = set()
        self.removed_checkpoints = set()
        self.removed_orphans = set()
        # For each preview, when `keep` was acknowledged, unless it has been taken back.
        self.kept = {}
        # When each outage began and ended.
        self.outages = []

        self._writes = {}
        # Rows that were deleted for a good reason, of which other copies may follow.
        self._released = frozenset()
        self._checkpoints = {}
        # By the id of a preview or a checkpoint, the end that was last shown for its data.
        self._stated = {}

    def write(self, preview_id):
        backend, row = self._world.backend, len(self._writes) + 1
        self._writes[row] = Write(preview_id, now())
        disk = backend.contents(preview_id)
        backend.write(preview_id, replace(disk, rows=disk.rows | {row}))

    def release_machine(self, id):
        """It is being lost with its host, which is nobody's fault."""
        self._released |= self._world.backend.contents(id).rows

    def read_what_is_shown(self):
        """Called before each write to the database, which may be the one that deletes."""
        store, limits = self._world.store, self._world.settings.limits
        for id in store.checkpoints.ids():
            if id not in self._checkpoints and not store.deploys.count(id=id, status="running"):
                self._checkpoints[id] = store.checkpoints.get(id)
        for preview in store.previews.all(gone=False):
            if preview.spec.removed_at:
                self._check_removal(preview)
                continue
            self._stated[preview.id] = data_ends_at(preview, limits) or self._stated.get(preview.id)
            # No date can have come for anything younger.
            if preview.created_at < now() - LEAST_WAIT:
                for each in store.checkpoints.all(preview_id=preview.id):
                    found = _DATE.search(kept_until(each, preview, limits))
                    date = found and datetime.fromisoformat(found[1]).replace(tzinfo=UTC)
                    self._stated[each.id] = date

    def before_losing_machine(self, id):
        backend, store = self._world.backend, self._world.store
        if id not in backend.stored_machines or is_scratch(id) or store.builders.count(id=id):
            return
        preview, rows = store.previews.last(id=id), backend.contents(id).rows
        if id in self.removed_orphans or (preview and self._was_removed(preview)):
            self._released |= rows
            return
        require(preview, f"1: the orphan {id} was deleted")
        if preview.status.phase is Phase.EXPIRED and not preview.spec.removed_at:
            self._check_end_of_machine(preview)
        lost = rows - self._rows_elsewhere(id)
        # One that never came to serve has only copies of what a checkpoint had.
        lost -= frozenset() if preview.status.release else self._released
        excused = not lost or (preview.spec.removed_at and self._time_has_ended(id, lost))
        require(excused, f"1: {preview.name} lost writes that have no other copy")
        self._released |= lost

    def before_remove_snapshot(self, id):
        if (stored := self._world.backend.stored_snapshots.get(id)) is None:
            return
        rows, checkpoint = stored.contents.rows, self._checkpoints.get(id)
        removal = self._world.store.removals.last(id=id)
        owner_id = checkpoint.preview_id if checkpoint else removal and removal.preview_id
        preview = self._world.store.previews.last(id=owner_id)
        asked = checkpoint and (owner_id, checkpoint.name) in self.removed_checkpoints
        if asked or id in self.removed_orphans or (preview and self._was_removed(preview)):
            self._released |= rows
            return
        what = f"the checkpoint {checkpoint.name}" if checkpoint else f"the snapshot {id}"
        require(removal or not checkpoint, f"1: {what} went with no record")
        if checkpoint and checkpoint.reason in ("manual", "report"):
            ended = preview and preview.spec.removed_at and self._time_has_ended(owner_id, ())
            require(ended, f"1: someone saved {what}, and nobody removed it")
        if self._time_has_ended(id, rows) or self._time_has_ended(owner_id, rows):
            self._released |= rows
        lost = rows - self._rows_elsewhere(id) - self._released
        require(not lost, f"1: {what} had the only copy of writes")

    def check_at_rest(self):
        """Being somewhere on the node is not enough: a user must be able to get at it."""
        world, store, backend = self._world, self._world.store, self._world.backend
        within_reach = set(self._released)
        for preview in store.previews.all(gone=False):
            ids = store.checkpoints.ids(preview_id=preview.id)
            ids += store.deploys.ids(owner_id=preview.id, status="running")
            stored = [backend.stored_snapshots.get(id) for id in ids]
            stored += [backend.stored_machines.get(preview.id)] if preview.status.release else []
            within_reach.update(*(each.contents.rows for each in stored if each))
        troubled = {each.machine for each in world.faults.active}
        for row, write in self._writes.items():
            # With another database, the operator finds it among the orphans.
            excused = world.invariants.other_database or troubled
            require(row in within_reach or excused, f"1: a write of {write.at} is out of reach")

    def _check_removal(self, preview):
        forgotten = preview.status.phase is Phase.EXPIRED and not preview.follows_head
        has_reason = self._was_removed(preview) or preview.spec.closed_at or forgotten
        require(has_reason, f"1: nobody removed {preview.name}")

    def _was_removed(self, preview):
        return preview.spec.removed_at and (
            preview.name in self.may_remove or preview.id in self.may_remove
        )

    def _time_has_ended(self, id, rows):
        if (stated := self._stated.get(id)) is None or stated > now():
            return False
        kept = id in self.kept and self._world.store.previews.count(id=id, closed=True)
        least = LEAST_WAIT_IF_KEPT if kept else LEAST_WAIT
        return all(self._writes[row].at < now() - least for row in rows)

    def _check_end_of_machine(self, preview):
        """It was closed, or had been idle for a week in which it could have been visited."""
        world = self._world
        if preview.branch:
            require(may_be_closed(world, preview.branch), f"1: {preview.name} lost its machine")
            return
        pull = world.github.pulls.get(preview.number)
        if (pull and pull.was_closed) or preview.spec.closed_at or world.invariants.other_database:
            return
        ended = world.store.events.last(preview_id=preview.id, kind="expired").created_at
        require(
            self.kept.get(preview.id, ended) >= ended, f"1: {preview.name} was kept, and expired"
        )
        visits = (each.at for each in self._writes.values() if each.preview_id == preview.id)
        since = max(visits, default=preview.created_at)
        down = (min(end, ended) - max(start, since) for start, end in self.outages)
        idle = ended - since - sum((each for each in down if each > timedelta(0)), timedelta(0))
        require(idle > IDLE_TIME - UNRECORDED, f"1: {preview.name} expired early")

    def _rows_elsewhere(self, id):
        backend, compared = self._world.backend, self._world.invariants.compared
        stored = (*backend.stored_machines.items(), *backend.stored_snapshots.items())
        return frozenset().union(
            *(
                each.contents.rows
                for key, each in stored
                if key != id and not is_scratch(key) and key not in compared
            )
        )
