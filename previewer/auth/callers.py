"""Who is asking, and what each may do."""

from dataclasses import dataclass
from typing import Literal

from previewer.auth.repositories import Repositories
from previewer.github.oidc import Claims
from previewer.model import Preview, Repository, pull_request_id
from previewer.store import Store

Right = Literal["read", "write", "admin"]


class Caller:
    """By itself, one who may do nothing. The methods may block."""

    @property
    def name(self) -> str:
        return "a stranger"

    def may(self, right: Right, origin: str | None) -> bool:
        """An origin of None means the server as a whole."""
        return False

    def may_open(self, preview: Preview) -> bool:
        return self.may("read", preview.origin)


class Admin(Caller):
    # No GitHub login has parentheses.
    name = "(admin)"

    def may(self, right: Right, origin: str | None) -> bool:
        return True


@dataclass(frozen=True)
class Person(Caller):
    login: str
    repositories: Repositories

    @property
    def name(self) -> str:
        return self.login

    def may(self, right: Right, origin: str | None) -> bool:
        if origin is None or right == "admin":
            return False
        return self.repositories.permission(origin, self.login) in (right, "write")

    def may_open(self, preview: Preview) -> bool:
        """GitHub gives the whole world read permission on a public repository."""
        private = self.repositories.is_private(preview.origin)
        return self.may("read" if private else "write", preview.origin)


@dataclass(frozen=True)
class Invitee(Caller):
    """The holder of a share link."""

    preview_id: str

    def may_open(self, preview: Preview) -> bool:
        return preview.id == self.preview_id


@dataclass(frozen=True)
class Job(Caller):
    """A GitHub Actions job. Besides reading, it may only ask for a preview."""

    store: Store
    claims: Claims
    repository: Repository
    # The pull request that its workflow's file came from, if it came from one.
    own_pull: int | None

    @property
    def name(self) -> str:
        return f"{self.claims.workflow_ref}, run by {self.claims.actor}"

    def may(self, right: Right, origin: str | None) -> bool:
        return right == "read" and origin == self.repository.origin and self.is_trusted()

    def is_trusted(self) -> bool:
        """A private repository can hand tokens to workflows that a fork wrote."""
        if self.own_pull is None:
            return True
        id = pull_request_id(self.repository.id, self.own_pull)
        return bool(self.store.pull_requests.count(id=id, fork=False))
