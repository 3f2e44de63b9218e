"""How many previews may exist. Those of strangers, and their copies, have a limit of their own."""

from functools import partial
from typing import get_args

from previewer.common.config.settings import Limits
from previewer.common.errors import Conflict
from previewer.common.plurals import counted
from previewer.server import policy
from previewer.server.model import ADMIN_UPLOADER, Phase, Preview, Provenance, uploader_of
from previewer.server.store import Store


def check_room(store: Store, limits: Limits, provenance: Provenance) -> None:
    """Refuse one more preview of this provenance if the server's limit is reached."""
    stranger, used = policy.is_stranger(provenance), 0
    for each in get_args(Provenance):
        if policy.is_stranger(each) == stranger:
            count = partial(store.previews.count, removed_at=None, closed=False, provenance=each)
            used += count() - count(phase=Phase.EXPIRED) - count(wanted_sha=None)
    key, whose = ("fork_previews", " of forks") if stranger else ("previews", "")
    if used >= (limit := getattr(limits, key)):
        raise Conflict(
            f"This server has reached its limit of {counted(limit, 'preview')}{whose}.",
            f"Remove one, or ask the operator to raise limits.{key}.",
        )


def waiting_forks(store: Store) -> list[Preview]:
    """Return strangers' closed and expired previews whose data waits."""
    expired = store.previews.all(phase=Phase.EXPIRED, removed_at=None)
    return [each for each in expired if each.waiting_since and policy.is_stranger(each.provenance)]


def check_waiting(store: Store, limits: Limits, provenance: Provenance) -> None:
    """Refuse a fork's new preview if the data of too many forks waits.

    This is for a preview with no data yet. A preview whose data waits may always come back.
    """
    if policy.is_stranger(provenance) and len(waiting_forks(store)) >= limits.waiting_forks:
        raise Conflict(
            f"This server already keeps the data of {limits.waiting_forks} closed or expired "
            "previews of forks.",
            "Remove one, or ask the operator to raise limits.waiting_forks.",
        )


def check_share(store: Store, limits: Limits, origin: str) -> None:
    """Refuse an upload beyond one person's limit, which counts across all repositories."""
    if (person := uploader_of(origin)) in (None, ADMIN_UPLOADER):
        return
    live = store.previews.all(removed_at=None, closed=False, pull_request_id=None)
    own = [
        each.name
        for each in live
        if uploader_of(each.origin) == person and each.status.phase is not Phase.EXPIRED
    ]
    if len(own) >= limits.uploads_per_person:
        raise Conflict(
            f"One person may have {limits.uploads_per_person} uploaded previews, "
            f"and {person} has {', '.join(own) or 'none'}.",
            "Remove one, or ask the operator to raise limits.uploads_per_person.",
        )
