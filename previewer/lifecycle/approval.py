"""When a fork's code may run: once a person with write permission has named its full SHA."""

import re
from collections.abc import Callable

from previewer.config.settings import Settings
from previewer.errors import Conflict, Invalid
from previewer.lifecycle.context import Context
from previewer.model import Delivery, PullRequest
from previewer.protocol import LACKS, RuntimeName


def fork_obstacle(settings: Settings, runtime: Callable[[], RuntimeName]) -> str | None:
    if settings.node.allow_emulated_forks or "security boundary" not in LACKS[runtime()]:
        return None
    return (
        "This server runs machines under emulation, which is no security boundary, so forks get "
        "no preview. Its operator can set node.allow_emulated_forks."
    )


def approve(context: Context, pull: PullRequest, sha: str) -> Delivery:
    """The caller has checked the person's permission, and has had the pull request read."""
    sha = sha.strip().lower()
    if not pull.open:
        raise Conflict("This pull request is not open.", "Reopen it to get a preview.")
    if not pull.fork:
        raise Conflict("This pull request is not from a fork.", "It needs no approval.")
    # No hint here names the head: it may be a commit that the person has not read.
    if not re.fullmatch(r"[0-9a-f]{40}", sha):
        raise Invalid(
            "An approval must name a commit by all 40 characters, as a prefix can be forged.",
            "Copy the SHA of the commit that you have read.",
        )
    if sha != pull.head_sha:
        raise Conflict(
            f"`{sha[:12]}` is not the head of this pull request.",
            "Read the newer commits, and approve the last of them.",
        )
    with context.store.transaction():
        context.store.pull_requests.update(pull.id, approved_sha=sha, dismissed_sha=None)
        return context.previews.reread(pull.repository_id, pull.number)
