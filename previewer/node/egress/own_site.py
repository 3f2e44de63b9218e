"""A guest's requests to its own URLs. The node sends them back to it, so the gateway sees none."""

import asyncio
import logging
import socket
from contextlib import closing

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
from previewer.common.proxy.upstream import ConnectionPool, Dial, Unreachable
from previewer.node.egress.policy import Policy
from previewer.node.egress.rate_limit import RateLimit
from previewer.node.egress.tls import context_for

# aiohttp logs a trace for each malformed request, with which a guest could fill the node's log.
_QUIET = logging.getLogger(f"{__name__}.requests")
_QUIET.disabled = True


class _OneConnection(web.Server):
    ended: asyncio.Event

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self.ended.set()


class OwnSite:
    def __init__(self, policy: Policy, limit: RateLimit, dial: Dial) -> None:
        self._policy = policy
        self._limit = limit
        self._dial = dial

    async def serve(self, guest: socket.socket, name: str, port: int) -> None:
        """Pass the connection's requests to the guest's own processes, until it ends."""
        if (site := self._policy.rules.site) is None or port != site.port:
            raise OSError(f"{name} is the machine's own name, and is not served on port {port}.")
        tls = None
        if site.scheme == "https":
            hosts = sorted({f"{route.label}.{site.domain}" for route in site.routes})
            tls = await context_for(self._policy, self._limit, name, *hosts)
        with closing(ConnectionPool(self._dial)) as pool:
            server = _OneConnection(
                lambda request: self._answer(request, site, pool), logger=_QUIET, **server_options()
            )
            server.ended = asyncio.Event()
            transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                server, guest.dup(), ssl=tls
            )
            try:
                await server.ended.wait()
            finally:
                transport.abort()

    async def _answer(
        self, request: web.BaseRequest, site: Site, pool: ConnectionPool
    ) -> web.StreamResponse:
        await self._limit.wait()
        # A deploy may have changed the routes since the connection was opened.
        site = self._policy.rules.site or site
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
