"""A browser's login, kept in a cookie that only the dashboard's own pages may use."""

import asyncio
import secrets
from functools import wraps
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from previewer.auth.callers import Caller
from previewer.auth.identities import LIFETIMES, digest_of
from previewer.errors import Forbidden, Unauthorized
from previewer.model import Token
from previewer.web.auth import CALLER, CONTEXT, IDENTITIES, audit

SESSION = web.RequestKey("session", Token)


def guarded(handler: Handler, *, needs_login: bool) -> Handler:
    @wraps(handler)
    async def guard(request: web.Request) -> web.StreamResponse:
        url = request.app[CONTEXT].settings.url
        # Previews are same-site, so SameSite alone would let their pages post here.
        if request.method == "POST" and request.headers.get("Origin") != url:
            raise Forbidden("Another site sent this request.", f"Use the dashboard at {url}.")
        if needs_login:
            identities = request.app[IDENTITIES]
            token = identities.find(cookie(request, "session"))
            try:
                request[CALLER] = identities.holder(
                    token if token and token.kind == "browser" else None
                )
            except Unauthorized:
                back = request.raw_path if request.method == "GET" else "/"
                return redirect(f"{url}/login?{urlencode({'next': back}, errors='replace')}")
            assert token
            request[SESSION] = token
        return await handler(request)

    return guard


async def begin(request: web.Request, caller: Caller, path: str) -> web.Response:
    secret = secrets.token_urlsafe()
    await asyncio.to_thread(request.app[IDENTITIES].issue, caller, "browser", digest_of(secret))
    request[CALLER] = caller
    await audit(request, "log in", "dashboard")
    response = redirect(request.app[CONTEXT].settings.url + path)
    set_cookie(request, response, "session", secret, int(LIFETIMES["browser"].total_seconds()))
    return response


def cookie(request: web.Request, purpose: str) -> str:
    return request.cookies.get(request.app[IDENTITIES].passes.cookie_name(purpose), "")


def set_cookie(
    request: web.Request, response: web.Response, purpose: str, value: str, seconds: int
) -> None:
    passes = request.app[IDENTITIES].passes
    name = passes.cookie_name(purpose)
    response.set_cookie(
        name, value, max_age=seconds, secure=passes.secure, httponly=True, samesite="Lax"
    )


def redirect(url: str) -> web.Response:
    return web.Response(status=303, headers={"Location": url, "Cache-Control": "no-store"})
