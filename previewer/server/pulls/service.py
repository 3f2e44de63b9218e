"""What people and workflows ask of a pull request: read it again, or approve a fork's commit."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from previewer.common.errors import Conflict, Invalid
from previewer.server import policy
from previewer.server.model import Delivery, Event, PullRequest, new_id, pull_request_id
from previewer.server.store import Store


@dataclass(frozen=True, kw_only=True)
class PullService:
    store: Store
    call_intake: Callable[[str], None]

    def reread(self, repository_id: str, number: int, id: str | None = None) -> Delivery:
        """Have intake read a pull request anew. The delivery is handled once it has."""
        delivery = Delivery(
            id=id or new_id(),
            event="reread",
            repository_id=repository_id,
            number=number,
            handled=False,
        )
        with self.store.transaction():
            self.store.after_commit(
                lambda: self.call_intake(pull_request_id(repository_id, number))
            )
            return self.store.deliveries.put(delivery)

    def reread_open(self, repository_id: str) -> None:
        for each in self.store.pull_requests.all(repository_id=repository_id, open=True):
            self.reread(repository_id, each.number)

    def approve(self, pull: PullRequest, sha: str, *, by: str | None = None) -> Delivery:
        """Approve a fork's head commit, and have the pull request read again.

        The caller must have checked the person's permission, and had the pull request read.
        """
        sha = sha.strip().lower()
        if not pull.open:
            raise Conflict("This pull request is not open.", "Reopen it to get a preview.")
        if not policy.is_stranger(pull.provenance):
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
        with self.store.transaction():
            self.store.pull_requests.update(pull.id, approved_sha=sha, dismissed_sha=None)
            if preview := self.store.previews.last(pull_request_id=pull.id, removed_at=None):
                self.store.events.add(
                    Event(preview_id=preview.id, kind="approved", actor=by, sha=sha)
                )
            return self.reread(pull.repository_id, pull.number)
