"""Pages for people, rendered on the server."""

from collections.abc import Sequence

from aiohttp import web

from previewer.server.web.dashboard import (
    admin,
    forge_login,
    listing,
    login,
    output,
    previews,
    rendering,
    settings,
)
from previewer.server.web.dashboard.session import guarded
from previewer.server.web.idempotency import Idempotency
from previewer.server.web.routing import Parts, Route

PAGES = [r for each in (login, listing, previews, output, settings, admin) for r in each.routes]
OPEN_PAGES = [route for each in (login, forge_login, rendering) for route in each.open_routes]


def bind(parts: Parts, pages: Sequence[Route], open_pages: Sequence[Route]) -> list[web.RouteDef]:
    def define(route: Route, *, needs_login: bool) -> web.RouteDef:
        handler = route.bind(parts)
        if needs_login and route.method == "POST":
            handler = parts[Idempotency].for_form(handler)
        return web.route(route.method, route.path, guarded(handler, parts, needs_login=needs_login))

    return [
        *(define(each, needs_login=False) for each in open_pages),
        *(define(each, needs_login=True) for each in pages),
    ]
