"""Who is asking, and what each may do."""

from dataclasses import dataclass, field
from typing import Literal

from previewer.common.names import ADMIN_NAME
from previewer.server import policy
from previewer.server.auth.repositories import Repositories
from previewer.server.forges.jobs import Claims
from previewer.server.model import (
    Preview,
    Repository,
    Token,
    Workload,
    pull_request_id,
    uploader_of,
)
from previewer.server.store import Store

Right = Literal["read", "write", "admin"]


@dataclass(frozen=True)
class Caller:
    """The sender of a request. This base class may do nothing."""

    # The login or share link that they showed, which can end while their request lasts.
    token: Token | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return "a stranger"

    async def may(self, right: Right, origin: str | None) -> bool:
        """Whether the caller has the right on an origin, or with None on the whole server."""
        return False

    @property
    def principal(self) -> "Caller":
        """The caller whose rights are used: a limited token's maker, or else this caller."""
        return self

    @property
    def limited_id(self) -> str | None:
        """The id of the caller's limited token. A later token can reuse its name, but not this."""
        return None

    async def may_on(self, right: Right, owner: Workload) -> bool:
        return await self.may(right, owner.origin)

    async def may_open(self, preview: Workload) -> bool:
        """Whether the caller may visit the preview and read its logs, although it is private."""
        return await self.may("read", preview.origin)

    async def collaborates_on(self, preview: Preview) -> bool:
        """Whether the caller has write permission, even if this is someone else's upload."""
        return await self.may("write", preview.origin)

    async def may_read_mail(self, preview: Preview) -> bool:
        return await self.collaborates_on(preview)

    async def may_view(self, preview: Preview, checkpoint_id: str) -> bool:
        """Whether the caller may view a checkpoint, which may hold data that was since removed."""
        return await self.collaborates_on(preview)


class Admin(Caller):
    name = ADMIN_NAME

    async def may(self, right: Right, origin: str | None) -> bool:
        return True


@dataclass(frozen=True)
class Person(Caller):
    login: str
    repositories: Repositories

    @property
    def name(self) -> str:
        return self.login

    async def may(self, right: Right, origin: str | None) -> bool:
        repository = self.repositories.of(origin) if origin else None
        if origin and right == "write" and uploader_of(origin) not in (None, self.login.lower()):
            return False
        return repository is not None and await self.has(right, repository)

    async def has(self, right: Right, repository: Repository) -> bool:
        if right == "admin":
            return False
        return await self.repositories.permission(repository, self.login) in (right, "write")

    async def may_open(self, preview: Workload) -> bool:
        if (repository := self.repositories.of(preview.origin)) is None:
            return False
        return await self.has(policy.right_to_open(repository), repository)

    async def collaborates_on(self, preview: Preview) -> bool:
        repository = self.repositories.of(preview.origin)
        return repository is not None and await self.has("write", repository)


@dataclass(frozen=True)
class ShareLinkHolder(Caller):
    preview_id: str
    author: Caller

    @property
    def name(self) -> str:
        return f"a guest of {self.author.name}"

    async def may_open(self, preview: Workload) -> bool:
        """Whether the link is for this preview, and its author could still make it."""
        return preview.id == self.preview_id and await self.author.may("write", preview.origin)

    async def may_read_mail(self, preview: Preview) -> bool:
        return await self.may_open(preview)


@dataclass(frozen=True)
class ViewLinkHolder(Caller):
    checkpoint_id: str
    author: Caller

    async def may_view(self, preview: Preview, checkpoint_id: str) -> bool:
        return checkpoint_id == self.checkpoint_id and await self.author.collaborates_on(preview)


@dataclass(frozen=True)
class Job(Caller):
    """An Actions job. Besides reading, it may only ask for a preview."""

    store: Store
    claims: Claims
    repository: Repository
    # The pull request that its workflow's file came from, if it came from one.
    own_pull: int | None

    @property
    def name(self) -> str:
        return f"{self.claims.workflow_ref}, run by {self.claims.actor}"

    async def may(self, right: Right, origin: str | None) -> bool:
        return right == "read" and origin == self.repository.origin and self.is_trusted()

    def is_trusted(self) -> bool:
        """Whether the job's workflow is known not to be a fork's.

        A private repository can hand tokens to workflows that a fork wrote.
        """
        if self.own_pull is None:
            return True
        id = pull_request_id(self.repository.id, self.own_pull)
        pull = self.store.pull_requests.last(id=id)
        return pull is not None and not policy.is_stranger(pull.provenance)
