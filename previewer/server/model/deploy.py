"""A deploy, and what is known of its steps and migrations."""

from datetime import datetime
from typing import Literal

from previewer.server.model.data import Fate
from previewer.server.model.record import Record, Value
from previewer.server.model.release import Release


class StepResult(Value):
    name: str
    status: Literal["running", "passed", "skipped", "failed"]
    seconds: float = 0.0


class Risk(Value):
    """An operation in a migration that can lose data.

    One of the kind `unread` stands for all the files that were not read, and has the first's path.
    """

    path: str
    line: int
    kind: Literal["drop", "rename", "type change", "truncation", "data rewrite", "unread"]
    # What the operation acts on, such as `column shop_order.total`. A repository wrote this text.
    detail: str


class Rewind(Value):
    """A deploy's start from older data, as applied migrations were edited, renamed or removed."""

    paths: tuple[str, ...]
    # The checkpoint that the deploy began from. None if it began with a newly seeded database.
    target: str | None


class Deploy(Record):
    """One attempt to put a commit on a machine. A `running` row is the recorded intent."""

    owner_id: str
    sha: str
    generation: int = 0
    status: Literal["running", "succeeded", "failed", "cancelled"] = "running"
    # The snapshot to return to unless the deploy succeeds. It has the deploy's id.
    rollback_id: str | None = None
    # The name under which that snapshot is kept afterwards, if it is.
    checkpoint: str | None = None
    rewind: Rewind | None = None
    # What a successful deploy does to a preview's data, and the release that it put on the machine.
    fate: Fate | None = None
    release: Release | None = None
    # The commit of the base that the deploy began from.
    base: str | None = None
    # Whether the deploy brings migrations that the database has not had.
    migrates: bool = False
    risks: tuple[Risk, ...] = ()
    # Keys of an isolated commit's previewer.toml that the default branch overruled.
    ignored: tuple[str, ...] = ()
    steps: tuple[StepResult, ...] = ()
    error: str | None = None
    finished_at: datetime | None = None
