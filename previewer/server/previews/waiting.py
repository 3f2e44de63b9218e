"""Deleting the data that waits after a close or an expiry: at its end, or unused, to make room."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from previewer.common.config.settings import Limits
from previewer.common.protocol import DISK_RESERVE, GIB
from previewer.server.machines.backend import Backend
from previewer.server.model import EventKind, Phase, Preview, now, own_origin, split_pull_request_id
from previewer.server.previews import checkpoints, spec, transitions
from previewer.server.previews.quota import waiting_forks
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.retention import data_ends_at, may_end_early
from previewer.server.store import Store

# The code host's time to say whether the pull request was reopened or pushed to in time.
GRACE = timedelta(minutes=5)
RECHECK = timedelta(seconds=2)
# This lies above the reserve, so that unused data goes before any new work is refused.
SHORT_OF_DISK = DISK_RESERVE + GIB


@dataclass(frozen=True, kw_only=True)
class WaitingData:
    limits: Limits
    store: Store
    previews: PreviewRecords
    backend: Backend
    _started_at: datetime = field(default_factory=now)

    def due_at(self, preview: Preview) -> datetime | None:
        """Return when the preview's worker should next consider a purge."""
        if (ends_at := data_ends_at(preview, self.limits)) is None or _is_coming_back(preview):
            return None
        if self._has_nothing(preview):
            return preview.waiting_since
        if preview.branch_id:
            # No delivery names a branch, so there is always time to list the branches first.
            return max(ends_at, self._started_at) + GRACE
        if ends_at <= now() < max(ends_at, self._started_at) + GRACE and self._has_news(preview):
            return now() + RECHECK
        return ends_at

    def overdue(self) -> list[Preview]:
        return [
            each
            for each in self.store.previews.all(removed_at=None)
            if (ends_at := data_ends_at(each, self.limits)) and ends_at <= now()
        ]

    def purge(self, preview: Preview, why: EventKind = "purged") -> None:
        """Delete a preview's waiting data.

        A closed preview goes whole. An expired one keeps the checkpoints that people saved.
        """
        store, id = self.store, preview.id
        with store.transaction():
            # A push, a command or a reopening may have come since the decision.
            if store.previews.get(id) != preview or store.commands.count(
                owner_id=id, status="pending"
            ):
                return
            if not self._has_nothing(preview):
                self.previews.add_event(id, why)
            if preview.spec.closed_at:
                self.previews.want(id, spec.removed)
                return
            for each in store.checkpoints.all(preview_id=id):
                if each.is_automatic:
                    checkpoints.remove(store, each, "its preview's wait has ended")
            self.previews.discard_start(preview, "its preview's wait has ended")
            self.previews.record(id, transitions.fallback_removed)
            self.previews.wait_from(id, None)

    def make_room(self) -> None:
        """Drop the oldest unused data, if the disk is short or forks are at their limit."""
        store = self.store
        expired = store.previews.all(phase=Phase.EXPIRED, removed_at=None)
        if not (waiting := [each for each in expired if each.waiting_since]):
            return
        if self.backend.info().free_disk >= SHORT_OF_DISK:
            forks = waiting_forks(store)
            waiting = forks if len(forks) >= self.limits.waiting_forks else []
        # Each pass drops one preview's data, since the disk shows what it has gained only
        # afterwards.
        for each in sorted(waiting, key=lambda each: each.waiting_since or now()):
            saved = store.checkpoints.all(preview_id=each.id)
            if may_end_early(each, saved) and not _is_coming_back(each):
                self.purge(each, "dropped")
                return

    def _has_nothing(self, preview: Preview) -> bool:
        """Whether the preview has no machine, and a reopening would find nothing to restore."""
        store, wanted = self.store, preview.spec
        return preview.status.phase is Phase.EXPIRED and not (
            preview.held
            or wanted.env
            or wanted.egress is not None
            or store.checkpoints.count(preview_id=preview.id)
            or store.secrets.count(origin=own_origin(preview.id), current=True)
        )

    def _has_news(self, preview: Preview) -> bool:
        if preview.pull_request_id is None:
            return False
        repository_id, number = split_pull_request_id(preview.pull_request_id)
        unread = self.store.deliveries.count(
            handled=False, repository_id=repository_id, number=number
        )
        return bool(unread)


def _is_coming_back(preview: Preview) -> bool:
    """Whether a deploy of the preview is wanted, and waits only for its turn or its node."""
    return not (preview.settled or preview.spec.suspended or preview.spec.closed_at)
