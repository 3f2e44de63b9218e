"""A guest's requests to its own URLs. The node sends them back to it, so the gateway sees none."""

import socket
from contextlib import closing

from aiohttp import web

from previewer.common.protocol import Site
from previewer.common.proxy.direct import pass_to_site, serve_connection
from previewer.common.proxy.upstream import ConnectionPool, Dial
from previewer.node.egress.policy import Policy
from previewer.node.egress.rate_limit import RateLimit
from previewer.node.egress.tls import context_for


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
            await serve_connection(guest.dup(), tls, lambda each: self._answer(each, site, pool))

    async def _answer(
        self, request: web.BaseRequest, site: Site, pool: ConnectionPool
    ) -> web.StreamResponse:
        await self._limit.wait()
        # A deploy may have changed the routes since the connection was opened.
        return await pass_to_site(request, self._policy.rules.site or site, pool)
