"""What the server writes to a repository: comments, reactions, checks and deployments."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from previewer.server.forges import local_links
from previewer.server.forges.reader import Comment, Reader
from previewer.server.model import Posted, Repository, new_id

CHECK_NAME = "previewer"
MAX_DESCRIPTION = 140
# A commit status has no neutral state. Like a skipped check run, a success blocks no merge.
_STATUS_STATES = {
    None: "pending",
    "action_required": "pending",
    "success": "success",
    "neutral": "success",
    "failure": "failure",
    "skipped": "success",
}

Reaction = Literal["eyes", "rocket", "confused", "-1"]


@dataclass(frozen=True)
class Check:
    # None while it is in progress.
    conclusion: Literal["success", "neutral", "failure", "skipped", "action_required"] | None
    title: str
    summary: str = ""
    url: str | None = None


def check_key(number: int) -> str:
    """Return a new external id for a check run, which holds the pull request's number.

    For a fork, a check run's webhook does not say which pull request it is on.
    """
    return f"{number}-{new_id()}"


class Deployments(Protocol):
    def find_deployment(self, posted: Posted) -> int | None: ...

    def create_deployment(self, posted: Posted, name: str) -> int: ...

    def set_deployment(self, id: int, url: str | None) -> None:
        """Mark a deployment as live at the URL, or with None as inactive."""


class Writer(ABC):
    """The writes to one repository, which raise as a `Reader`'s calls do.

    Creating is not idempotent. After a lost answer, call `find_…` before creating again.
    """

    # None on a host that has none.
    deployments: Deployments | None = None

    def __init__(
        self, reader: Reader, hidden_links: re.Pattern[str] | None, repository: Repository
    ) -> None:
        self._reader = reader
        self._hidden_links = hidden_links
        self._repository = repository

    def find_comment(self, number: int, marker: str) -> Comment | None:
        """Find our comment that begins with the marker.

        Anyone can write the marker, so the author is checked too.
        """
        for comment in self._reader.comments(self._repository, number):
            if comment.body.startswith(marker) and comment.author == self._reader.identity():
                return comment
        return None

    def as_posted(self, body: str) -> str:
        """Return the body as it would be posted, without any hidden links."""
        return local_links.without(self._hidden_links, body)

    def create_comment(self, number: int, body: str) -> int:
        return self._post_comment(number, self.as_posted(body))

    def edit_comment(self, id: int, body: str) -> None:
        self._patch_comment(id, self.as_posted(body))

    @abstractmethod
    def react(self, comment_id: int, reaction: Reaction) -> None:
        """Add a reaction to a comment. A host keeps one of each kind, so this can be repeated."""

    def set_status(self, sha: str, name: str, check: Check) -> None:
        """Set a commit's status, which replaces the last of that name."""
        status = {
            "context": name,
            "state": _STATUS_STATES[check.conclusion],
            "description": check.title[:MAX_DESCRIPTION],
        }
        self._post_status(sha, status | {"target_url": check.url} if check.url else status)

    def set_check(self, posted: Posted, check: Check, name: str = CHECK_NAME) -> int | None:
        """Write a check run and return its id, or else set a commit status."""
        self.set_status(posted.sha, name, check)
        return None

    def find_check(self, posted: Posted, name: str = CHECK_NAME) -> int | None:
        """Return the id of the check run that was sent with this key. A status has none."""
        return None

    @abstractmethod
    def _post_comment(self, number: int, body: str) -> int: ...

    @abstractmethod
    def _patch_comment(self, id: int, body: str) -> None: ...

    @abstractmethod
    def _post_status(self, sha: str, status: Mapping[str, object]) -> None: ...
