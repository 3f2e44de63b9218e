"""Everything that the server answers under its own host name."""

from aiohttp import web
from aiohttp.typedefs import Handler

from previewer.auth.identities import Identities
from previewer.errors import NotFound, PreviewerError
from previewer.lifecycle.controllers import Controllers
from previewer.lifecycle.inbox import Inbox
from previewer.web import api, containment, dashboard, openapi, output, shell, tokens, triggers
from previewer.web.auth import CONTEXT, IDENTITIES, by_bearer_token
from previewer.web.dashboard.rendering import error_page
from previewer.web.operations import Operations
from previewer.web.webhook import Webhook

API_ROUTES = [
    route for part in (api, containment, output, shell, tokens, triggers) for route in part.routes
]


def create_app(controllers: Controllers, identities: Identities) -> web.Application:
    context = controllers.context
    settings = context.settings
    app = web.Application(middlewares=[_explain_errors])
    v1 = web.Application(middlewares=[by_bearer_token])
    for each in (app, v1):
        each[CONTEXT], each[IDENTITIES] = context, identities

    v1.add_routes(API_ROUTES)
    app.add_subapp("/api/v1", v1)
    app.router.add_get("/api/openapi.json", _description)
    app.add_routes([*dashboard.ROUTES, *Operations(context).routes()])
    if settings.github:
        inbox = Inbox(settings.github, context.store, controllers.attend)
        webhook = Webhook(settings.github, context.store, inbox)
        app.router.add_post("/webhook", webhook.handle)
    else:
        app.router.add_post("/webhook", _no_github)
    return app


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PreviewerError as error:
        refusal, status = error, error.status
    except web.HTTPClientError as error:
        refusal = PreviewerError(f"{request.method} {request.path[:200]}: {error.reason}.")
        status = error.status
    if "text/html" in request.headers.get("Accept", "") and not request.path.startswith("/api/"):
        return error_page(request, refusal, status)
    return web.json_response(refusal.to_json(), status=status)


async def _description(request: web.Request) -> web.Response:
    return web.json_response(openapi.describe(request.app[CONTEXT].settings.url, API_ROUTES))


async def _no_github(_: web.Request) -> web.Response:
    raise NotFound("This server is not connected to GitHub.", "Add [github] to its configuration.")
