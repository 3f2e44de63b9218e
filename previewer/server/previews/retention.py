"""Which checkpoints a preview keeps, and for how long its data waits without a machine. Pure."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from previewer.common.config.settings import Limits
from previewer.server.model import Checkpoint, Phase, Preview, Release, Use, now

MAX_NAMED = 20
NEWEST_KEPT = 10
# The checkpoints of failed tests are counted apart, so that they displace none of the preview's.
TESTS_KEPT = 8
WRITTEN_KEPT = timedelta(days=14)

RULE = (
    f"An automatic checkpoint stays until {NEWEST_KEPT} newer ones hold data that was used as "
    f"much, and for at least {WRITTEN_KEPT.days} days if it has the only copy of someone's writes."
)
_DISPLACED_BY = {
    Use.UNUSED: f"there are {NEWEST_KEPT} newer automatic ones",
    Use.VISITED: f"{NEWEST_KEPT} newer automatic ones hold used data",
    Use.WRITTEN: f"{NEWEST_KEPT} newer automatic ones hold written data",
}
# How long a removed preview's record stays, so that its URL says "gone".
REMOVED_KEPT = timedelta(days=30)
AUDIT_KEPT = timedelta(days=400)


def expendable(checkpoints: Sequence[Checkpoint], serving: Release | None) -> list[Checkpoint]:
    """Return the checkpoints that `RULE` lets go and no rewind needs. Pass them oldest first."""
    own = [each for each in checkpoints if not each.is_of_copy]
    automatic = [each for each in own if each.is_automatic]
    targets = _rewind_targets(own, serving)
    return [
        each
        for place, each in enumerate(automatic, start=1)
        if sum(newer.use >= each.use for newer in automatic[place:]) >= NEWEST_KEPT
        and not ((safe_until := _safe_until(each)) and safe_until > now())
        and each.id not in targets
    ]


def expendable_tests(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Return the checkpoints of failed tests beyond the newest few. Pass them oldest first."""
    return [each for each in checkpoints if each.is_of_copy][:-TESTS_KEPT]


def wait_of(preview: Preview, limits: Limits) -> timedelta:
    """Return how long a preview's data waits without a machine. `keep` never shortens that."""
    longest = max(limits.expire_after, limits.keep_closed)
    return longest if preview.spec.pinned else limits.keep_closed


def data_ends_at(preview: Preview, limits: Limits) -> datetime | None:
    """Return when the waiting data of a closed or expired preview is deleted.

    This is derived and not stored, so a lower `limits.keep_closed` frees the disk of all that wait.
    """
    # A branch that is back can lack a machine for long, at a limit or on a broken commit.
    expired = preview.status.phase is Phase.EXPIRED and not preview.branch_id
    waits = preview.spec.closed_at or expired
    if not (waits and preview.waiting_since) or preview.spec.removed_at:
        return None
    return preview.waiting_since + wait_of(preview, limits)


def has_waiting_data(preview: Preview, checkpoints: Sequence[Checkpoint]) -> bool:
    """Whether the end of a wait would delete anything."""
    automatic = any(each.is_automatic for each in checkpoints)
    return bool(preview.spec.closed_at or preview.held or automatic)


def may_end_early(preview: Preview, checkpoints: Sequence[Checkpoint]) -> bool:
    """Whether a preview's waiting data may go to make room, as nobody has used or saved any."""
    if preview.status.phase is not Phase.EXPIRED or preview.spec.pinned or preview.spec.start:
        return False
    if preview.branch_id and not preview.spec.closed_at:
        return False
    return all(each.is_automatic and each.use is Use.UNUSED for each in checkpoints)


def kept_until(checkpoint: Checkpoint, preview: Preview, limits: Limits) -> str:
    """Return how long a checkpoint stays, in words that follow "kept"."""
    ends_at = data_ends_at(preview, limits)
    if ends_at and (preview.spec.closed_at or checkpoint.is_automatic):
        return f"until {moment(ends_at)}"
    if not checkpoint.is_automatic:
        return "until it is removed"
    if checkpoint.is_of_copy:
        return f"until {TESTS_KEPT} newer ones are from failed tests"
    displaced = f"until {_DISPLACED_BY[checkpoint.use]}"
    safe_until = _safe_until(checkpoint)
    return f"until {moment(safe_until)}, and then {displaced}" if safe_until else displaced


def moment(at: datetime) -> str:
    return f"{at:%F %R} UTC"


def _safe_until(checkpoint: Checkpoint) -> datetime | None:
    return checkpoint.safe_until if checkpoint.use is Use.WRITTEN else None


def _rewind_targets(checkpoints: Sequence[Checkpoint], serving: Release | None) -> set[str]:
    """Return the id of the newest checkpoint for each earlier set of migrations.

    An edit of any later migration rewinds to that checkpoint.
    """
    applied = frozenset(serving.migrations.items() if serving else ())
    newest = {frozenset(each.release.migrations.items()): each for each in checkpoints}
    return {each.id for migrations, each in newest.items() if migrations < applied}
