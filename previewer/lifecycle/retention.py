"""Which checkpoints a preview keeps. Pure."""

from collections.abc import Sequence

from previewer.model import Checkpoint, Release

MAX_NAMED = 20
NEWEST_KEPT = 5
DISPLACED = ("rewind", "restore", "reset")


def expendable(checkpoints: Sequence[Checkpoint], serving: Release | None) -> list[Checkpoint]:
    """`checkpoints` come oldest first."""
    automatic = [each for each in checkpoints if each.reason != "manual"]
    displaced = [each for each in automatic if each.reason in DISPLACED]
    kept = [*automatic[-NEWEST_KEPT:], *displaced[-1:], *_rewind_targets(checkpoints, serving)]
    return [each for each in automatic if each not in kept]


def _rewind_targets(checkpoints: Sequence[Checkpoint], serving: Release | None) -> list[Checkpoint]:
    """The newest for each earlier set of migrations: an edit of any later one rewinds to it."""
    applied = frozenset(serving.migrations.items() if serving else ())
    newest = {frozenset(each.release.migrations.items()): each for each in checkpoints}
    return [each for migrations, each in newest.items() if migrations < applied]
