"""Everything that the server answers under its own host name."""

from aiohttp import web
from aiohttp.typedefs import Handler

from previewer.errors import NotFound, PreviewerError
from previewer.lifecycle.controllers import Controllers
from previewer.web import api, containment, output, shell, triggers
from previewer.web.auth import CONTEXT, Authenticator
from previewer.web.webhook import Webhook

API_ROUTES = [
    route for part in (api, containment, output, shell, triggers) for route in part.routes
]


def create_app(controllers: Controllers) -> web.Application:
    context = controllers.context
    settings = context.settings

    v1 = web.Application(middlewares=[Authenticator(context).bearer])
    v1[CONTEXT] = context
    v1.add_routes(API_ROUTES)

    app = web.Application(middlewares=[_errors_as_json])
    app.add_subapp("/api/v1", v1)
    app.router.add_get("/healthz", _healthz)
    if settings.github:
        webhook = Webhook(settings.github, context.store, controllers.attend)
        app.router.add_post("/webhook", webhook.handle)
    else:
        app.router.add_post("/webhook", _no_github)
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PreviewerError as error:
        return web.json_response(error.to_json(), status=error.status)
    except web.HTTPClientError as error:
        refusal = PreviewerError(f"{request.method} {request.path[:200]}: {error.reason}.")
        return web.json_response(refusal.to_json(), status=error.status)


async def _healthz(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _no_github(_: web.Request) -> web.Response:
    raise NotFound("This server is not connected to GitHub.", "Add [github] to its configuration.")
