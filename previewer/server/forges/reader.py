"""What the server reads from a code host. Synchronous, and safe to call from any thread.

A call raises Unavailable when the answer is unknown, NotFound when the host itself says so, and
Unauthorized when the credentials are wrong or lack a permission, which the error names.
"""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from previewer.common.config.forge import ForgeSettings
from previewer.common.errors import NotFound
from previewer.server.model import Provenance, Repository

log = logging.getLogger(__name__)

Permission = Literal["none", "read", "write"]


@dataclass(frozen=True)
class LivePullRequest:
    """A pull request as the code host has just shown it."""

    repository: Repository
    number: int
    open: bool
    head_sha: str
    base_branch: str
    provenance: Provenance
    draft: bool
    labels: frozenset[str]
    author: str
    bot: bool
    updated_at: datetime
    title: str = ""
    branch: str = ""


@dataclass(frozen=True)
class Comment:
    id: int
    body: str
    # None once the account is deleted.
    author: str | None
    bot: bool
    created_at: datetime | None
    edited: bool


def provenance_of(*, foreign: bool, bot: bool) -> Provenance:
    """Return whose code a pull request has. It is `foreign` unless a writer pushed its head."""
    return "fork" if foreign else "bot" if bot else "team"


class Reader(ABC):
    def __init__(self, settings: ForgeSettings) -> None:
        self._served = settings

    @abstractmethod
    def identity(self) -> str:
        """Return the login that previewer's comments appear under."""

    @abstractmethod
    def git_token(self, repository: Repository) -> str:
        """Return the password for HTTPS git as `x-access-token`. Ask anew for each operation."""

    @abstractmethod
    def submodule_token(self, full_name: str) -> str | None:
        """Return the password for another repository, if the settings allow it as a submodule."""

    @abstractmethod
    def repository(self, full_name: str) -> Repository:
        """Return the repository that has this name, or had it before a rename."""

    @abstractmethod
    def reread(self, repository: Repository) -> Repository:
        """Return a known repository as it is now, and never another that has taken its name."""

    @abstractmethod
    def has_file(self, repository: Repository, sha: str, path: str) -> bool:
        """Whether a commit, even a fork's, has the file. Nothing else of it is downloaded."""

    @abstractmethod
    def pull_request(self, repository: Repository, number: int) -> LivePullRequest:
        """Return a pull request, whose head can be fetched as `refs/pull/NUMBER/head`."""

    @abstractmethod
    def open_pull_requests(
        self, repository: Repository, head: str | None = None
    ) -> list[LivePullRequest]:
        """List the open pull requests. A host may leave out those not from `owner:branch`."""

    @abstractmethod
    def comments(self, repository: Repository, number: int) -> list[Comment]:
        """List a pull request's comments, oldest first."""

    @abstractmethod
    def changed_files(self, repository: Repository, number: int) -> list[str] | None:
        """List every path in the pull request's diff, or None if some may be left out."""

    @abstractmethod
    def _stated_permission(self, repository: Repository, login: str) -> Permission: ...

    def permission(self, repository: Repository, login: str) -> Permission:
        """Return what the account may do to the repository's code now."""
        stated = self._stated_permission(repository, login)
        # This raises if we can no longer see the repository, or another has taken its name.
        live = self.reread(repository)
        # Reading a repository that has just turned public is no sign of having been invited.
        opened = repository.surely_private and not live.surely_private
        return "none" if stated == "read" and opened else stated

    def can_write(self, repository: Repository, login: str) -> bool:
        return self.permission(repository, login) == "write"

    def named_repositories(self) -> list[Repository]:
        """Return the repositories that the settings name without a wildcard, and the host shows."""
        found = []
        for name in self._served.named:
            try:
                found.append(self.repository(name))
            except NotFound:
                log.warning("a configured repository was not found", extra={"repository": name})
        return found
