"""Pages for people, rendered on the server."""

from aiohttp import web

from previewer.web.dashboard import login, previews, rendering
from previewer.web.dashboard.session import guarded

ROUTES = [
    web.route(
        each.method, each.path, guarded(each.handler, needs_login=table is not login.open_routes)
    )
    for table in (login.open_routes, login.routes, previews.routes)
    for each in table
    if isinstance(each, web.RouteDef)
] + [web.get("/dashboard.js", rendering.script)]
