"""Which checkpoints a preview keeps, and which bases a repository. Pure."""

from collections.abc import Sequence

from previewer.deploy.plan import SEED
from previewer.model import Base, Checkpoint, Release

MAX_NAMED = 20
NEWEST_KEPT = 5
DISPLACED = ("rewind", "restore", "reset")


def expendable(checkpoints: Sequence[Checkpoint], serving: Release | None) -> list[Checkpoint]:
    """`checkpoints` come oldest first."""
    automatic = [each for each in checkpoints if each.reason != "manual"]
    displaced = [each for each in automatic if each.reason in DISPLACED]
    kept = [*automatic[-NEWEST_KEPT:], *displaced[-1:], *_rewind_targets(checkpoints, serving)]
    return [each for each in automatic if each not in kept]


def expendable_at_expiry(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    displaced = [each for each in checkpoints if each.reason in DISPLACED]
    return [each for each in checkpoints if each.reason != "manual" and each not in displaced[-1:]]


def expendable_bases(bases: Sequence[Base], limit: int) -> list[Base]:
    """`bases` come oldest first. Older ones serve branches that are behind."""
    newest = {_kind(each.release): each for each in bases}
    kept = [each for each in reversed(bases) if each in newest.values()][:limit]
    return [each for each in bases if each not in kept]


def _kind(release: Release) -> object:
    """Of two bases of one kind, the newer fits every commit that the older does."""
    schema = frozenset(release.migrations.items()) or release.sha
    return schema, release.step_keys.get(SEED), release.project.machine.shape


def _rewind_targets(checkpoints: Sequence[Checkpoint], serving: Release | None) -> list[Checkpoint]:
    """The newest for each earlier set of migrations: an edit of any later one rewinds to it."""
    applied = frozenset(serving.migrations.items() if serving else ())
    newest = {frozenset(each.release.migrations.items()): each for each in checkpoints}
    return [each for migrations, each in newest.items() if migrations < applied]
