"""The API's routes for logins, share links and the audit trail."""

import asyncio
import secrets
from datetime import timedelta

from aiohttp import web
from pydantic import Field

from previewer.auth.callers import Admin, Person
from previewer.auth.identities import LONGEST_SHARE, digest_of
from previewer.config.units import Duration
from previewer.errors import Forbidden, Invalid, NotFound
from previewer.model import Token, now
from previewer.web import inputs
from previewer.web.auth import CALLER, CONTEXT, IDENTITIES, audit, preview_in, require
from previewer.web.views import CallerView, ShareView, show_token

routes = web.RouteTableDef()


class NewShare(inputs.Input):
    expires_in: Duration | None = None


class AuditPage(inputs.Input):
    limit: int = Field(default=100, ge=1, le=10_000)
    subject: str | None = None


@routes.get("/me")
async def get_caller(request: web.Request) -> web.Response:
    return web.json_response(CallerView(name=request[CALLER].name))


@routes.get("/tokens")
async def list_tokens(request: web.Request) -> web.Response:
    return web.json_response([show_token(request.app[CONTEXT], each) for each in _own(request)])


@routes.delete("/tokens/{id}")
async def revoke_token(request: web.Request) -> web.Response:
    if (id := request.match_info["id"]) not in {each.id for each in _own(request)}:
        raise NotFound("You have no such token.", "`previewer token ls` lists them.")
    await asyncio.to_thread(request.app[CONTEXT].store.tokens.delete, id=id)
    await audit(request, "revoke token", id)
    return web.Response(status=204)


@routes.post("/previews/{preview}/shares")
async def add_share(request: web.Request) -> web.Response:
    await preview_in(request)
    asked = await inputs.body(request, NewShare)
    return web.json_response(await share(request, asked.expires_in), status=201)


@routes.get("/audit")
async def list_audit(request: web.Request) -> web.Response:
    await require(request, "admin")
    asked, trail = inputs.query(request, AuditPage), request.app[CONTEXT].store.audit
    only = {"subject": asked.subject} if asked.subject else {}
    entries = await asyncio.to_thread(trail.newest, asked.limit, **only)
    return web.json_response([each.model_dump(mode="json") for each in reversed(entries)])


async def share(request: web.Request, lifetime: timedelta | None) -> ShareView:
    context, preview, secret = (
        request.app[CONTEXT],
        await preview_in(request),
        secrets.token_urlsafe(),
    )
    if lifetime and lifetime > LONGEST_SHARE:
        raise Invalid(f"A share link can last {LONGEST_SHARE.days} days.", "Ask for less.")
    issue = request.app[IDENTITIES].issue
    token = await asyncio.to_thread(
        issue, request[CALLER], "share", digest_of(secret), preview.id, lifetime
    )
    await audit(request, "share", preview.name, token.id)
    url = f"{context.settings.url}/share/{secret}"
    return {**show_token(context, token), "url": url, "token": secret}


def _own(request: web.Request) -> list[Token]:
    caller, tokens = request[CALLER], request.app[CONTEXT].store.tokens
    if not isinstance(caller, Admin | Person):
        raise Forbidden("Only people have tokens.", "Run `previewer login`.")
    found = tokens.all() if isinstance(caller, Admin) else tokens.all(owner=caller.name)
    return [each for each in found if each.expires_at > now()]
