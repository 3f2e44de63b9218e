"""What a request's caller may do, and the parameters with which a handler demands it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.errors import Forbidden, NotFound, PreviewerError, Unavailable
from previewer.server import policy
from previewer.server.auth.callers import Admin, Caller, Job, Person, Right
from previewer.server.auth.identities import Identities
from previewer.server.auth.limited import Limited
from previewer.server.auth.repositories import no_repository
from previewer.server.model import (
    AuditEntry,
    Preview,
    Repository,
    Scope,
    Workload,
    uploader_of,
)
from previewer.server.previews import ownership
from previewer.server.previews.lookup import PreviewLookup, no_preview
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of
from previewer.server.web.routing import Parts, Provider

# How often a shell or a stream is checked for having lost its access.
RECHECK_SECONDS = 5.0

# A preview or a builder, all that an origin has, or with None the server as a whole.
Subject = Workload | str | None

CALLER = web.RequestKey[Caller]("caller")


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Access:
    """A caller's permissions. Each answer holds only for now, so ask again after a wait."""

    def __init__(
        self, caller: Caller, identities: Identities, store: Store, settings: Settings
    ) -> None:
        self.caller = caller
        self._settings = settings
        self._identities = identities
        self._store = store

    async def may(self, right: Right, subject: Subject) -> bool:
        try:
            if isinstance(subject, Workload):
                return await self.caller.may_on(right, subject)
            return await self.caller.may(right, subject)
        finally:
            # The token is confirmed last, since the code host may have been slow or silent.
            self._identities.confirm(self.caller)

    async def require(
        self, right: Right, subject: Subject = None, hidden: NotFound | None = None
    ) -> None:
        """Refuse a caller who lacks the right.

        A caller who may not even read gets `hidden`, the error for a thing that does not exist.
        """
        allowed = await self.may(right, subject)
        self.require_kept(subject)
        if allowed:
            return
        if hidden and not await self.may("read", subject):
            raise hidden
        origin = subject.origin if isinstance(subject, Workload) else subject
        if right == "write" and origin and uploader_of(origin):
            raise Forbidden(
                "Only an upload's owner, with write permission, or the admin may do that.",
                "Upload one of your own with `previewer up`.",
            )
        raise lacking(right)

    def require_kept(self, subject: Subject) -> None:
        """Refuse a limited token that has lost this preview, even since it was looked up."""
        if (id := self.caller.limited_id) and isinstance(subject, Preview) and subject.token_id:
            ownership.check_kept(self._store.previews.get(subject.id), id)

    @property
    def principal(self) -> "Access":
        """The access of a limited token's maker, for checks on what does not exist yet.

        `Allowances` holds the token to its bounds there.
        """
        principal = replace(self.caller.principal, token=self.caller.token)
        return Access(principal, self._identities, self._store, self._settings)

    async def require_visit(self, owner: Workload) -> None:
        """Refuse a caller who may not read the workload, or may not open it if it is private.

        Call this before waking a preview or showing a guest's text.
        """
        await self.require("read", owner, no_preview(owner.name))
        if (reason := self._privacy(owner).reason) and not await self.caller.may_open(owner):
            raise Forbidden(
                f"{owner.name} is for collaborators, because {policy.because(reason)}.",
                "Ask for write permission, or for a share link.",
            )

    async def sees_details(self, owner: Workload) -> bool:
        """Whether the caller gets more than the outline. Ask after reading the details."""
        if isinstance(self.caller, Job):
            # The action prints the details in the job's log, which all readers of the pull request
            # can see.
            return self._privacy(owner).withheld is None
        return await self.caller.may_open(owner) or not self._privacy(owner).is_private

    async def writable_repository(self, full_name: str) -> Repository:
        """Return the named repository, if the caller may write to it.

        A repository that the caller may not see is refused like one that does not exist.
        """
        caller, repositories = self.caller.principal, self._identities.repositories
        unknown = no_repository(full_name)
        if isinstance(caller, Admin | Person):
            repository = await repositories.named(full_name, caller.name)
            if isinstance(caller, Person) and not await caller.has("write", repository):
                raise lacking("write") if await caller.has("read", repository) else unknown
            await repositories.remember(repository)
        elif known := self._store.repositories.last(full_name=full_name.strip()):
            repository = known
        else:
            raise unknown
        await self.require("write", repository.origin, unknown)
        return repository

    async def only_readable(self, previews: Sequence[Preview]) -> list[Preview]:
        """Return the previews that the caller may read."""
        allowed = [each for each in previews if await self.caller.may_on("read", each)]
        self._identities.confirm(self.caller)
        return allowed

    async def audit(self, action: str, subject: str, detail: str | None = None) -> None:
        entry = AuditEntry(
            actor=self.caller.name, action=action, subject=subject, detail=(detail or "")[:1000]
        )
        await asyncio.to_thread(self._store.audit.add, entry)

    def _privacy(self, owner: Workload) -> policy.Privacy:
        return privacy_of(self._settings, self._store, self._store.workload(owner.id))


def require_scope(caller: Caller, scope: Scope | None) -> None:
    """Refuse a limited token that lacks the scope. With None, refuse every limited token."""
    if isinstance(caller, Limited):
        caller.require(scope)


def lacking(right: Right) -> Forbidden:
    """Return the error for a caller who lacks the right."""
    need = "the admin token" if right == "admin" else f"{right} permission"
    return Forbidden(f"That needs {need}.", "Ask someone who has it.")


@asynccontextmanager
async def as_long_as(allowed: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Run the block while `allowed` passes, calling it now and at intervals.

    A refusal ends the block; an outage at the code host does not.
    """
    refusal: PreviewerError | None = None

    async def watch() -> None:
        nonlocal refusal
        while refusal is None:
            await asyncio.sleep(RECHECK_SECONDS)
            try:
                await allowed()
            except PreviewerError as error:
                refusal = None if isinstance(error, Unavailable) else error
        scope.reschedule(0)

    await allowed()
    try:
        async with asyncio.timeout(None) as scope:
            watching = asyncio.create_task(watch())
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        if refusal is None:
            raise
        raise refusal from None


def _caller(request: web.Request, identities: Identities) -> Caller:
    identities.confirm(request[CALLER])
    return request[CALLER]


def _admin(caller: Caller) -> Admin:
    if not isinstance(caller, Admin):
        raise lacking("admin")
    return caller


def _preview_with(right: Right) -> Provider:
    async def find(preview: str, lookup: PreviewLookup, access: Access) -> Preview:
        await access.require(right, found := lookup.find(preview), no_preview(preview))
        if right == "read":
            await access.require_visit(found)
        return found

    return Provider(find)


PROVIDERS: Parts = {Caller: Provider(_caller), Admin: Provider(_admin), Access: Provider(Access)}

# The preview that the path names, if the caller has that permission on its repository. To read a
# private one, they must be able to open it.
Readable = Annotated[Preview, _preview_with("read")]
Writable = Annotated[Preview, _preview_with("write")]
