"""A pull request's check, which repeats its comment. Pure."""

from dataclasses import replace

from previewer.server.checks.verdict import head_check
from previewer.server.forges.slash import STATUS_MARKER
from previewer.server.forges.writer import Check
from previewer.server.pulls.status import PullStatus


def check_of(status: PullStatus, comment: str, url: str | None) -> Check | None:
    """Return the head commit's check, or None if there is nothing to say of that commit."""
    if (check := head_check(status, url)) is None or not check.conclusion:
        return check
    return replace(check, summary=comment.removeprefix(STATUS_MARKER).strip())
