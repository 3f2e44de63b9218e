"""Who may be in a view. A checkpoint takes write permission, or a link to it."""

from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from previewer.common.errors import Unauthorized
from previewer.common.proxy.headers import TOKEN_HEADER
from previewer.server.auth.callers import Admin, Caller
from previewer.server.auth.identities import Identities
from previewer.server.gateway.visit import ANYONE
from previewer.server.model import Grant, Preview
from previewer.server.store import Store
from previewer.server.views.catalog import Subject


@dataclass(frozen=True, kw_only=True)
class Rights:
    store: Store
    identities: Identities

    def grant_for(self, visitor: Caller, browser: str, key: str = "") -> Grant:
        """Return the grant of a visitor, who may have come by a checkpoint's link with a key."""
        link = self.identities.find(key) if key else None
        is_admin = isinstance(visitor, Admin) and not visitor.token
        return Grant(
            browser=browser,
            token_id=visitor.token.id if visitor.token else None,
            admin=self.identities.owner(visitor) if is_admin else None,
            key_id=link.id if link else None,
        )

    async def visitor(self, request: web.BaseRequest, grant: Grant) -> Caller:
        """Return the caller whose token the request has, or else the one who has the grant."""
        if secret := request.headers.get(TOKEN_HEADER):
            with suppress(Unauthorized):
                return await self.identities.identify(secret.strip())
        is_admin = grant.admin == self.identities.owner(Admin())
        return Admin() if is_admin else self._holder(grant.token_id)

    async def may_view(
        self, visitor: Caller, grant: Grant, preview: Preview, checkpoint_id: str
    ) -> bool:
        if await visitor.may_view(preview, checkpoint_id):
            return True
        return await self._holder(grant.key_id).may_view(preview, checkpoint_id)

    async def may_see(
        self, visitor: Caller, grant: Grant, preview: Preview, subject: Subject
    ) -> bool:
        """Whether the visitor may see the subject, given that they may open its preview."""
        return subject.kind == "base" or await self.may_view(visitor, grant, preview, subject.id)

    def _holder(self, token_id: str | None) -> Caller:
        with suppress(Unauthorized):
            return self.identities.holder(self.store.tokens.last(id=token_id))
        return ANYONE
