"""Who may open a private preview. It is asked first, so a stranger learns and wakes nothing."""

import asyncio
import re
import time
from functools import lru_cache
from urllib.parse import urlencode

from aiohttp import web

from previewer.auth.identities import Identities
from previewer.auth.passes import ENTRANCE, Pass
from previewer.config.settings import Settings
from previewer.errors import PreviewerError, Unavailable
from previewer.gateway import pages
from previewer.gateway.exchange import target_of
from previewer.gateway.headers import TOKEN_HEADER
from previewer.gateway.routes import Address
from previewer.model import Preview
from previewer.names import SEPARATOR
from previewer.store import Store

# An app may read any of these as a way out of the public path that they begin in.
_DETOUR = re.compile(r"\.\.|\\|;|%(2[ef5]|5c|3b|0[0-9a-f]|c0)", re.IGNORECASE)
_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}


class Guard:
    def __init__(self, settings: Settings, store: Store, identities: Identities) -> None:
        self._settings = settings
        self._store = store
        self._identities = identities
        self._passes = identities.passes
        self._cookie = identities.passes.cookie_name("pass")
        # Read once a second, so that requests to a public preview need no database.
        self._repository = lru_cache(1000)(lambda origin, _second: store.repository_of(origin))

    async def intercept(
        self, request: web.BaseRequest, address: Address, preview: Preview
    ) -> web.Response | None:
        """The answer, unless the request may go on."""
        path = target_of(request).partition("?")[0]
        if path == ENTRANCE:
            return self._enter(request, address, preview)
        if self._is_open(preview, path):
            return None
        if _is_preflight(request) and self._is_own(request.headers["Origin"], preview):
            return _allow_preflight(request)
        try:
            return await asyncio.to_thread(self._judge, request, address, preview)
        except Unavailable:
            return pages.respond(request, pages.UNVERIFIED, None)
        except PreviewerError:
            return self._turn_away(request, address, preview)

    def _is_open(self, preview: Preview, path: str) -> bool:
        """The default branch decides. A commit can make its own preview private, and no more."""
        repository = self._repository(preview.origin, int(time.monotonic()))
        own = preview.release.project.preview if preview.release else None
        if not any(each and each.is_for_collaborators for each in (repository, own)):
            return True
        policy = repository or own
        prefixes = tuple(f"{each}/" for each in policy.public_paths) if policy else ()
        return f"{path}/".startswith(prefixes) and not _DETOUR.search(path)

    def _judge(
        self, request: web.BaseRequest, address: Address, preview: Preview
    ) -> web.Response | None:
        if secret := request.headers.get(TOKEN_HEADER):
            allowed = self._identities.identify(secret.strip()).may_open(preview)
            return None if allowed else pages.respond(request, pages.FORBIDDEN, None)
        held = self._passes.read("pass", preview, self._cookie_in(request))
        token = self._store.tokens.last(id=held.token_id) if held else None
        if not (held and self._identities.holder(token).may_open(preview)):
            return self._turn_away(request, address, preview)
        if not self._is_own_doing(request, preview):
            return pages.respond(request, pages.FOREIGN, None)
        if _is_top_level(request) and not set(preview.labels) <= set(held.labels):
            # A deploy has added a host name since, which its pages may be about to call.
            ticket = Pass(token_id=held.token_id, destination=address.origin + target_of(request))
            return _redirect(self._passes.entrance(preview, address.label, ticket))
        return None

    def _enter(self, request: web.BaseRequest, address: Address, preview: Preview) -> web.Response:
        """The visitor is led past each of the preview's hosts, and gets a cookie from each."""
        ticket = self._passes.read("ticket", preview, request.query.get("ticket", ""))
        if not (ticket and (token := self._store.tokens.last(id=ticket.token_id))):
            return pages.respond(request, pages.PRIVATE, None)
        labels, visited = preview.labels, [*ticket.labels, address.label]
        if following := next((each for each in labels if each not in visited), None):
            onward = ticket.model_copy(update={"labels": visited})
            response = _redirect(self._passes.entrance(preview, following, onward))
        else:
            response = _redirect(ticket.destination)
        held = Pass(token_id=token.id, labels=labels)
        response.set_cookie(
            self._cookie,
            self._passes.seal("pass", preview, held, token.expires_at),
            max_age=int(token.expires_at.timestamp() - time.time()),
            secure=self._passes.secure,
            httponly=True,
            samesite="Lax",
        )
        return response

    def _turn_away(
        self, request: web.BaseRequest, address: Address, preview: Preview
    ) -> web.Response:
        if not pages.is_navigation(request) or TOKEN_HEADER in request.headers:
            return pages.respond(request, pages.PRIVATE, None)
        query = urlencode({"label": address.label, "path": target_of(request)}, errors="replace")
        return _redirect(f"{self._settings.url}/open/{preview.name}?{query}")

    def _cookie_in(self, request: web.BaseRequest) -> str:
        """A cookie parser may give up at one of the app's own odd cookies."""
        cookies = ";".join(request.headers.getall("Cookie", []))
        found = re.search(rf"(?:^|;) *{self._cookie}=([\w.-]+)", cookies, re.ASCII)
        return found[1] if found else ""

    def _is_own_doing(self, request: web.BaseRequest, preview: Preview) -> bool:
        """Sibling hosts are same-site, so a browser sends the cookie for their pages too."""
        site = request.headers.get("Sec-Fetch-Site")
        if site in ("same-origin", "none") or _is_top_level(request):
            return True
        source = request.headers.get("Origin") or request.headers.get("Referer")
        return self._is_own(source, preview) if source else site is None

    def _is_own(self, url: str, preview: Preview) -> bool:
        found = re.match(r"https?://([\w-]+)\.", url, re.ASCII)
        if not found or found[1].partition(SEPARATOR)[0] != preview.name:
            return False
        return f"{url}/".startswith(f"{self._settings.preview_url(found[1], preview.isolated)}/")


def _is_top_level(request: web.BaseRequest) -> bool:
    destination = request.headers.get("Sec-Fetch-Dest", "document")
    return (
        pages.is_navigation(request)
        and destination == "document"
        and "Origin" not in request.headers
    )


def _is_preflight(request: web.BaseRequest) -> bool:
    asks = all(each in request.headers for each in ("Origin", "Access-Control-Request-Method"))
    return request.method == "OPTIONS" and asks


def _allow_preflight(request: web.BaseRequest) -> web.Response:
    """A preflight carries no credentials, so passing it on would let anyone wake the preview."""
    headers = {
        "Access-Control-Allow-Origin": request.headers["Origin"],
        "Access-Control-Allow-Credentials": "true",
        "Access-Control-Allow-Methods": request.headers["Access-Control-Request-Method"],
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", ""),
    }
    return web.Response(status=204, headers=headers | _PRIVATE)


def _redirect(url: str) -> web.Response:
    return web.Response(status=302, headers={"Location": url, **_PRIVATE})
