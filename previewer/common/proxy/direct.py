"""Serving a site to a client that needs no login: its own guest, or the browser of a tour."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable

from aiohttp import web

from previewer.common.protocol import Site
from previewer.common.proxy.exchange import (
    BadResponse,
    Exchange,
    RefusedResponse,
    server_options,
    target_of,
)
from previewer.common.proxy.routes import Hosts, find_route
from previewer.common.proxy.upstream import ConnectionPool, Unreachable

# aiohttp logs a trace for each malformed request, with which a guest could fill the log.
_QUIET = logging.getLogger(f"{__name__}.requests")
_QUIET.disabled = True


class _OneConnection(web.Server):
    ended: asyncio.Event

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self.ended.set()


async def serve_connection(
    client: socket.socket,
    tls: ssl.SSLContext | None,
    handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
) -> None:
    """Answer a connection's requests until it ends, and close it."""
    server = _OneConnection(handle, logger=_QUIET, **server_options())
    server.ended = asyncio.Event()
    transport, _ = await asyncio.get_running_loop().connect_accepted_socket(server, client, ssl=tls)
    try:
        await server.ended.wait()
    finally:
        transport.abort()


async def pass_to_site(
    request: web.BaseRequest, site: Site, pool: ConnectionPool
) -> web.StreamResponse:
    address = Hosts(site.scheme, site.port, [site.domain]).find(request.headers.get("Host", ""))
    route = address and find_route(site, address, target_of(request))
    if not (address and route) or request.method == "CONNECT":
        return web.Response(status=404, text="This machine has no process at that address.\n")
    try:
        return await Exchange(request, address, site, route, pool).run()
    except RefusedResponse as error:
        return web.Response(status=502, text=f"The app's answer cannot be passed on. {error}\n")
    except (Unreachable, BadResponse, TimeoutError):
        return web.Response(status=502, text=f"Nothing answers on port {route.port}.\n")
