"""From a request's token to its caller, and from the caller to a refusal."""

import asyncio
import hmac
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from previewer.errors import Forbidden, NotFound, Unauthorized
from previewer.github.oidc import Verifier
from previewer.lifecycle.context import Context
from previewer.lifecycle.repositories import find_repository
from previewer.model import Preview
from previewer.store.keyfile import read_key
from previewer.web.callers import Admin, Caller, Job, Right

CONTEXT = web.AppKey("context", Context)
CALLER = web.RequestKey[Caller]("caller")


class Authenticator:
    def __init__(self, context: Context) -> None:
        settings = context.settings
        self._context = context
        self._admin_token = read_key(settings.admin_token_file, secrets.token_urlsafe)
        self._verifier = Verifier(settings.github.issuer, settings.url) if settings.github else None

    @web.middleware
    async def bearer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        request[CALLER] = await self.identify(token.strip() if scheme.lower() == "bearer" else "")
        return await handler(request)

    async def identify(self, token: str) -> Caller:
        if hmac.compare_digest(token.encode(errors="replace"), self._admin_token.encode()):
            return Admin()
        if token.count(".") == 2 and token.isascii():
            return await asyncio.to_thread(self._job, token)
        raise _unknown_token()

    def _job(self, token: str) -> Job:
        settings = self._context.settings.github
        if not (self._verifier and settings):
            raise _unknown_token()
        claims = self._verifier.verify(token)
        repository = self._context.store.repositories.last(id=claims.repository_id)
        repository = repository or find_repository(self._context, claims.repository)
        if repository.id != claims.repository_id:
            raise Forbidden(
                f"This server knows {claims.repository} as a different repository.",
                "If it was deleted and made anew, let it send a webhook first.",
            )
        return Job(
            self._context.store, claims, repository, claims.check_workflow(settings, repository)
        )


async def may(request: web.Request, right: Right, origin: str | None) -> bool:
    return await asyncio.to_thread(request[CALLER].may, right, origin)


async def require(request: web.Request, right: Right, origin: str | None = None) -> None:
    if await may(request, right, origin):
        return
    if origin and not await may(request, "read", origin):
        # The same answer as for what does not exist.
        raise NotFound("There is no such preview or repository.", "`previewer ls` lists them.")
    need = "the admin token" if right == "admin" else f"{right} permission"
    raise Forbidden(f"That needs {need}.", "Use another token.")


async def preview_in(request: web.Request, right: Right | None = None) -> Preview:
    """The preview that the path names. By default, only GET counts as reading."""
    preview = request.config_dict[CONTEXT].previews.find(request.match_info["preview"])
    await require(
        request, right or ("read" if request.method == "GET" else "write"), preview.origin
    )
    return preview


def _unknown_token() -> Unauthorized:
    return Unauthorized(
        "The token is missing or wrong.",
        "Set PREVIEWER_TOKEN to what the file admin-token in the server's state_dir holds.",
    )
