"""Who is asking, and what each may do."""

from dataclasses import dataclass
from typing import Literal, Protocol

from previewer.github.oidc import Claims
from previewer.model import Repository, pull_request_id
from previewer.store import Store

Right = Literal["read", "write", "admin"]


class Caller(Protocol):
    @property
    def name(self) -> str: ...

    def may(self, right: Right, origin: str | None) -> bool:
        """It may block. An origin of None means the server as a whole."""


class Admin:
    name = "admin"

    def may(self, right: Right, origin: str | None) -> bool:
        return True


@dataclass(frozen=True)
class Job:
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
