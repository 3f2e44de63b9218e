"""How a deploy ended. After any end but success, its caller rolls the machine back."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from previewer.common.runtimes import RuntimeName
from previewer.server.model import Base, Checkpoint, Holdings, Release


@dataclass(frozen=True)
class Succeeded:
    release: Release
    runtime: RuntimeName
    # The base that the deploy started from.
    base: Base | None
    # If the deploy resumed: the start of the attempt that ran its first steps.
    resumed_from: datetime | None = None
    # The checkpoint that the deploy rewound to, or brought the preview back from.
    checkpoint: Checkpoint | None = None
    # What the deploy gave the machine, and what its base had.
    holds: Holdings = frozenset()


@dataclass(frozen=True)
class Failed:
    """A failure that an automatic retry would not mend. The deploy's record says why."""

    # Whether the server refused the commit, so that only another commit or setting can mend it.
    refused: bool = False


@dataclass(frozen=True)
class Interrupted:
    """An end by a fault that may pass, so that the deploy is worth another try after the pause."""

    pause: timedelta


@dataclass(frozen=True)
class Cancelled:
    """The end of a deploy that is no longer wanted."""


Outcome = Succeeded | Failed | Interrupted | Cancelled
