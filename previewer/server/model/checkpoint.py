"""Checkpoints, and the record that lets a snapshot be deleted."""

from datetime import datetime
from typing import Literal

from previewer.server.model.data import Use
from previewer.server.model.record import Record
from previewer.server.model.release import Release

# Why a checkpoint was taken: on request, for a bug report, before a migration, of data that was
# then replaced, of a machine that was then removed, or of a test copy whose tests failed.
Reason = Literal[
    "manual",
    "report",
    "migration",
    "rewind",
    "restore",
    "reset",
    "rollback",
    "closed",
    "expired",
    "test",
]


class Checkpoint(Record):
    """A snapshot that a preview can return to. The node knows the snapshot by the same id."""

    preview_id: str
    name: str
    reason: Reason
    release: Release
    # Why the snapshot has the disk and no memory, if that is known to be so.
    memory_lost: str | None = None
    # The preview's `use` and `loaded_from` at the time of the checkpoint.
    use: Use = Use.UNUSED
    loaded_from: str | None = None
    # If the data was written to, retention keeps the checkpoint until this time.
    safe_until: datetime | None = None

    @property
    def is_automatic(self) -> bool:
        """Whether nobody asked for the checkpoint, so that retention may drop it."""
        return self.reason not in ("manual", "report")

    @property
    def is_of_copy(self) -> bool:
        """Whether it holds a test copy's data, which the preview itself has never had."""
        return self.reason == "test"


class UsedName(Record):
    """A name that one of a preview's checkpoints has had."""

    preview_id: str
    name: str
    automatic: bool


class Removal(Record):
    """Permission to delete the snapshot with the same id. No snapshot is deleted without one."""

    reason: str
    # The preview whose worker deletes it. The sweep deletes the rest, and any that come back. With
    # SCRATCH_PREFIX, test copies still need the snapshot, and nobody deletes it yet.
    preview_id: str | None = None
