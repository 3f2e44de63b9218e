"""From a request's token to its caller, and from the caller to a refusal."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

from previewer.auth.callers import Caller, Right
from previewer.auth.identities import Identities
from previewer.errors import Forbidden
from previewer.lifecycle.context import Context
from previewer.lifecycle.previews import no_preview
from previewer.model import AuditEntry, Preview

CONTEXT = web.AppKey("context", Context)
IDENTITIES = web.AppKey("identities", Identities)
CALLER = web.RequestKey[Caller]("caller")


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


@web.middleware
async def by_bearer_token(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The API ignores cookies, so no page can use a visitor's session on it."""
    identify = request.app[IDENTITIES].identify
    request[CALLER] = await asyncio.to_thread(identify, bearer_token(request))
    return await handler(request)


async def audit(request: web.Request, action: str, subject: str, detail: str | None = None) -> None:
    actor = request[CALLER].name
    entry = AuditEntry(actor=actor, action=action, subject=subject, detail=(detail or "")[:1000])
    await asyncio.to_thread(request.app[CONTEXT].store.audit.add, entry)


async def may(request: web.Request, right: Right, origin: str | None) -> bool:
    return await asyncio.to_thread(request[CALLER].may, right, origin)


async def require(request: web.Request, right: Right, origin: str | None = None) -> None:
    if await may(request, right, origin):
        return
    if origin and not await may(request, "read", origin):
        # The same answer as for one that does not exist.
        raise no_preview(request.match_info.get("preview", "that you may see"))
    need = "the admin token" if right == "admin" else f"{right} permission"
    raise Forbidden(f"That needs {need}.", "Ask someone who has it.")


async def preview_in(request: web.Request, right: Right | None = None) -> Preview:
    """The preview that the path names. By default, only GET counts as reading."""
    preview = request.app[CONTEXT].previews.find(request.match_info["preview"])
    await require(
        request, right or ("read" if request.method == "GET" else "write"), preview.origin
    )
    return preview
