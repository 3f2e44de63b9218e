"""Leading a browser past several hosts, each of which gives it cookies or fills its storage.

A host can do that only for itself. What each is to give waits in memory, so a URL holds only a
random ticket, which works once.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from aiohttp import web
from cachetools import TTLCache

from previewer.common.proxy.routes import Address
from previewer.server.gateway import pages
from previewer.server.gateway.cookies import cookie_header, cookies_in

PATH = "/.previewer/next"
# The next host may first have to get its certificate.
TICKET_SECONDS = 120
MOST_TICKETS = 2000
# A browser gives up after 20 redirects in a row, of which a login takes several. A page resets
# its count.
REDIRECTS_IN_A_ROW = 5
# Other clients do not go on from a page, so they are led past no more hosts than this.
STOPS_WITHOUT_BROWSER = 12


@dataclass(frozen=True)
class Stop:
    origin: str
    # The values of Set-Cookie headers.
    cookies: Sequence[str] = ()
    local_storage: Mapping[str, str] = field(default_factory=dict)
    session_storage: Mapping[str, str] = field(default_factory=dict)
    # Whether the browser first drops what it holds for the host.
    clears: bool = False


@dataclass(frozen=True)
class _Rest:
    stops: Sequence[Stop]
    destination: str
    redirects: int = 0


class Handovers:
    """The handovers that are under way. Only the event loop may use this."""

    def __init__(self) -> None:
        self._waiting: TTLCache[str, _Rest] = TTLCache(MOST_TICKETS, TICKET_SECONDS)

    def begin(
        self, request: web.BaseRequest, stops: Sequence[Stop], destination: str
    ) -> web.Response:
        """Answer as the first stop, which is the request's own host, and lead on to the others."""
        if not pages.is_navigation(request):
            stops = stops[:STOPS_WITHOUT_BROWSER]
        return self._answer(request, _Rest(stops, destination))

    def follow(self, request: web.BaseRequest, address: Address) -> web.Response:
        rest = self._waiting.pop(request.query.get("ticket", ""), None)
        if rest is None or urlsplit(rest.stops[0].origin).hostname != address.hostname:
            return pages.respond(request, pages.STALE_TICKET)
        return self._answer(request, rest)

    def _answer(self, request: web.BaseRequest, rest: _Rest) -> web.Response:
        (here, *others), onward = rest.stops, rest.destination
        is_page = bool(here.local_storage or here.session_storage) or (
            rest.redirects >= REDIRECTS_IN_A_ROW and pages.is_navigation(request)
        )
        if others:
            ticket = secrets.token_urlsafe()
            self._waiting[ticket] = _Rest(others, onward, 0 if is_page else rest.redirects + 1)
            onward = f"{others[0].origin}{PATH}?ticket={ticket}"
        if is_page and request.headers.get("Accept") == "application/json":
            handed = {"storage": dict(here.local_storage), "onward": onward}
            response = web.json_response(handed, headers=pages.UNSHARED)
        elif is_page:
            response = pages.render("handover.html", stop=here, onward=onward)
            response.headers.update(pages.UNSHARED)
        else:
            response = pages.redirect(onward)
        if here.clears:
            # The value "cookies" would clear those of every other preview too.
            response.headers["Clear-Site-Data"] = '"cache", "storage"'
        for name in cookies_in(request) if here.clears else ():
            response.headers.add("Set-Cookie", cookie_header(name, "", here.origin, max_age=0))
        response.headers.extend(("Set-Cookie", each) for each in here.cookies)
        return response
