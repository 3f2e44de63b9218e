"""What the comment, the API, the gateway and the dashboard show of a preview. Pure."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from previewer.server import policy
from previewer.server.machines.gates import Refused
from previewer.server.model import Head, Phase, Preview, PullRequest, Release


class State(StrEnum):
    """The state of a preview's machine. It is the API's `state`, so it gets no new value."""

    WAITING = "waiting"
    DEPLOYING = "deploying"
    RUNNING = "running"
    ASLEEP = "asleep"
    FAILED = "failed"
    EXPIRED = "expired"


# The state of the newest commit. Waiting counts as deploying, and asleep as ready, because each
# change of headline costs writes to the code host.
Headline = Literal[
    "unapproved",
    "deploying",
    "ready",
    "restored",
    "failed",
    "refused",
    "expired",
    "closed",
    "removed",
    "absent",
]

_STATES = {
    Phase.WAITING: State.WAITING,
    Phase.DEPLOYING: State.DEPLOYING,
    Phase.RESTORING: State.DEPLOYING,
    Phase.RUNNING: State.RUNNING,
    Phase.ASLEEP: State.ASLEEP,
    Phase.FAILED: State.FAILED,
    Phase.BROKEN: State.FAILED,
    Phase.FROZEN: State.FAILED,
    Phase.EXPIRED: State.EXPIRED,
    Phase.GONE: State.EXPIRED,
}


@dataclass(frozen=True)
class Summary:
    headline: Headline
    state: State = State.WAITING
    # What a visitor gets, perhaps after a wait. It may be older than the newest commit.
    serving: Release | None = None
    # Whether nothing more will happen until someone acts.
    settled: bool = True
    # Whether its node answers, and whether it has data on a machine that cannot or may not run.
    available: bool = True
    halted: bool = False
    error: str | None = None
    notice: str | None = None
    unapproved_sha: str | None = None


def summarize(preview: Preview | None, head: Head | None = None) -> Summary:
    if preview is None:
        return Summary("refused" if head and head.refusal else "absent")
    status = preview.status
    removed, closed = preview.spec.removed_at is not None, preview.spec.closed_at is not None
    halted = status.phase in (Phase.BROKEN, Phase.FROZEN)
    serving = None if removed or closed or halted else status.release
    state = State.EXPIRED if closed else _STATES[status.phase]
    if status.phase is Phase.RESTORING and serving:
        # A restore is brief, so requests wait for it, as they do for a wake.
        state = State.RUNNING
    settled = preview.settled or closed or status.phase is Phase.FROZEN
    refusal = head.refusal if head and head.open else None
    pull = head if isinstance(head, PullRequest) else None
    unapproved_sha = pull.head_sha if pull and pull.open and policy.awaits_approval(pull) else None

    headline: Headline
    if refusal:
        headline = "refused"
    elif removed:
        headline = "removed"
    elif closed:
        headline = "closed"
    elif unapproved_sha or preview.spec.sha is None:
        headline = "unapproved"
    elif not settled or state is State.DEPLOYING:
        headline = "deploying"
    elif state is State.EXPIRED:
        headline = "expired"
    elif status.error or not serving:
        headline = "failed"
    else:
        headline = "restored" if status.restored else "ready"
    errors = (status.fault, refusal if head and head.refusal_is_fault else None, status.error)
    return Summary(
        headline,
        state,
        serving,
        settled,
        available=status.unavailable_since is None,
        halted=halted,
        error=next(filter(None, errors), None),
        notice=" ".join(filter(None, (masking_notice(preview), _looping(preview), status.notice)))
        or None,
        unapproved_sha=unapproved_sha,
    )


def how_to_reopen(preview: Preview) -> str:
    if preview.branch_id:
        return "Have its branch exist and match preview.branches again"
    return "Reopen its pull request"


def why_not_running(preview: Preview) -> Refused:
    """Return the error for a shell or a stream that the preview's gate has refused."""
    summary = summarize(preview)
    reasons = {
        "removed": ("It was removed.", None),
        "closed": ("It is closed.", f"{how_to_reopen(preview)} to bring it back."),
        "unapproved": ("It waits for approval.", "The comment on its pull request says how."),
        "expired": ("It has expired.", "Wake it to bring it back."),
    }
    if not summary.available:
        return Refused("Its node does not answer.", "It comes back with the node.")
    failed = ("Its machine does not run.", "`previewer show` says why.")
    return Refused(*reasons.get(summary.headline, failed))


def masking_notice(preview: Preview) -> str | None:
    """Return how far the masking is. No guest chose a word of this, so anyone may read it."""
    progress = preview.status.masking
    return progress and f"Its deploy waits while the dump is masked: {progress}."


def _looping(preview: Preview) -> str | None:
    if (name := preview.status.looping) is None:
        return None
    return (
        f"The process {name} keeps exiting and being restarted. "
        f"To see why, run `previewer logs {preview.name} --process {name}`."
    )
