"""Everything that the server answers under its own host name."""

from collections.abc import Sequence

from aiohttp import web
from aiohttp.typedefs import Handler

from previewer.common.config.settings import Settings
from previewer.common.errors import Forbidden, PreviewerError
from previewer.common.findings import RunChecks
from previewer.server.machines.machines import Machines
from previewer.server.store import Store
from previewer.server.store.vault import Vault
from previewer.server.web import access, dashboard, openapi
from previewer.server.web.allowances import Allowances
from previewer.server.web.api import create_api
from previewer.server.web.api.egress import EgressPresenter
from previewer.server.web.dashboard.checkup import Checkup
from previewer.server.web.dashboard.condition import Conditions
from previewer.server.web.dashboard.forge_login import Destinations
from previewer.server.web.dashboard.frame import Frame
from previewer.server.web.dashboard.overview import Overview
from previewer.server.web.dashboard.rendering import error_page
from previewer.server.web.dashboard.sections import Sections
from previewer.server.web.dashboard.session import Browser, redirect
from previewer.server.web.idempotency import Idempotency
from previewer.server.web.inputs import RawBody
from previewer.server.web.operations import MetricsToken
from previewer.server.web.presenter import Presenter
from previewer.server.web.process_output import ProcessOutput
from previewer.server.web.routing import Handlers, Parts, Provider, Route
from previewer.server.web.share_links import ShareLinks
from previewer.server.web.slow_work import SlowWork

_PER_REQUEST = (
    Browser,
    Conditions,
    EgressPresenter,
    Frame,
    Overview,
    Presenter,
    ProcessOutput,
    RawBody,
    ShareLinks,
    Sections,
)


def create_app(
    server_parts: Parts,
    *,
    api: Sequence[Route],
    pages: Sequence[Route],
    open_pages: Sequence[Route],
    endpoints: Sequence[Route],
    examine: RunChecks,
) -> web.Application:
    settings: Settings = server_parts[Settings]

    def handlers(request: web.Request) -> Handlers:
        return Handlers(parts, request)

    async def description() -> openapi.Json:
        return openapi.describe(settings.url, api)

    @web.middleware
    async def check_address(request: web.Request, handler: Handler) -> web.StreamResponse:
        _check_websocket_origin(request, settings)
        path = request.rel_url.raw_path
        if request.method == "GET" and path.endswith("/") and not _is_api(request) and path != "/":
            query = request.rel_url.raw_query_string
            return redirect(settings.url + (path.rstrip("/") or "/") + (query and f"?{query}"))
        return await handler(request)

    parts: Parts = {
        **server_parts,
        **access.PROVIDERS,
        **{each: Provider(each) for each in _PER_REQUEST},
        Handlers: Provider(handlers),
        Idempotency: Idempotency(server_parts[Store], server_parts[Vault]),
        Allowances: Allowances(server_parts[Store], server_parts[Machines]),
        Checkup: Checkup(examine),
        MetricsToken: MetricsToken(settings),
        SlowWork: SlowWork(),
        Destinations: Destinations(),
    }
    app = web.Application(middlewares=[_explain_errors, check_address])
    app.add_subapp("/api/v1", create_api(parts, api))
    app.add_routes(dashboard.bind(parts, pages, open_pages))
    for route in (*endpoints, Route("GET", "/api/openapi.json", description)):
        app.add_routes([web.route(route.method, route.path, route.bind(parts))])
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
    if "text/html" in request.headers.get("Accept", "") and not _is_api(request):
        return error_page(request, refusal, status)
    return web.json_response(refusal.to_json(), status=status)


def _is_api(request: web.Request) -> bool:
    return request.path.startswith("/api/")


def _check_websocket_origin(request: web.Request, settings: Settings) -> None:
    """Refuse a WebSocket that another site's page has opened.

    Browsers let any page open one, and previews are same-site. Programs may send no origin.
    """
    origin = request.headers.get("Origin")
    own = (settings.url, *((None, f"http://{request.host}") if _is_api(request) else ()))
    if request.headers.get("Upgrade", "").strip().lower() == "websocket" and origin not in own:
        raise Forbidden("Another site opened this WebSocket.", f"Use {settings.url}.")
