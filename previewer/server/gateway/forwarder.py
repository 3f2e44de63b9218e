"""Passing a request that is through a gate on to the machine behind it."""

import logging
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from cachetools import TTLCache

from previewer.common.config.settings import Settings
from previewer.common.errors import NodeAway
from previewer.common.protocol import Site
from previewer.common.proxy.editing import Editor
from previewer.common.proxy.exchange import BadResponse, Exchange, RefusedResponse, target_of
from previewer.common.proxy.limits import NODE_SECONDS
from previewer.common.proxy.routes import find_route
from previewer.common.proxy.upstream import ConnectionPool, Unreachable
from previewer.server.gateway import pages
from previewer.server.gateway.hooks import GatewayHooks, Replaced
from previewer.server.gateway.pages import Page
from previewer.server.gateway.revocation import IsAllowed, Revocation
from previewer.server.gateway.visit import Visit
from previewer.server.machines.gates import Gates, Ticket
from previewer.server.machines.sites import site_of
from previewer.server.model import Preview, Release

log = logging.getLogger(__name__)

REPEAT_WARNING_SECONDS = 60

Dial = Callable[[str, int], Awaitable[socket.socket]]


@dataclass(frozen=True)
class Upstream:
    """A machine's routes and connections, kept while its gate stays open.

    With these, requests need no database.
    """

    # The id of the preview's own machine, or of one of its views.
    machine_id: str
    preview: Preview
    epoch: int
    site: Site
    pool: ConnectionPool


class Forwarder:
    def __init__(self, settings: Settings, gates: Gates, dial: Dial, hooks: GatewayHooks) -> None:
        self._hooks = hooks
        self._settings = settings
        self._gates = gates
        self._dial = dial
        self._upstreams: dict[tuple[str, str | None], Upstream] = {}
        self._revocation = Revocation()
        # Any visitor can repeat a request, and must not fill the log that way.
        self._warned: TTLCache[tuple[str, str], bool] = TTLCache(1000, REPEAT_WARNING_SECONDS)
        # The machines for whose node a request is waiting.
        self._away: TTLCache[str, bool] = TTLCache(10_000, NODE_SECONDS)

    def find(self, name: str, view_id: str | None = None) -> Upstream | None:
        upstream = self._upstreams.get((name, view_id))
        return upstream if upstream and self._is_current(upstream) else None

    def open(
        self, preview: Preview, release: Release, epoch: int, view_id: str | None = None
    ) -> Upstream:
        for key, other in list(self._upstreams.items()):
            if key == (preview.name, view_id) or not self._is_current(other):
                self._upstreams.pop(key).pool.close()
        id, site = view_id or preview.id, site_of(self._settings, preview, release.project)
        upstream = Upstream(id, preview, epoch, site, ConnectionPool(partial(self._reach, id)))
        self._upstreams[preview.name, view_id] = upstream
        return upstream

    async def forward(
        self,
        visit: Visit,
        upstream: Upstream,
        ticket: Ticket,
        is_allowed: IsAllowed,
        *editors: Editor,
    ) -> web.StreamResponse | Page:
        """Relay the request. Return the app's response, or the page that says why it has none."""
        request, address, preview, *_ = visit
        if (route := find_route(upstream.site, address, target_of(request))) is None:
            return pages.unknown(address)
        self._revocation.watch(ticket, request, is_allowed)
        exchange = Exchange(
            request,
            address,
            upstream.site,
            route,
            upstream.pool,
            on_endless=ticket.mark_endless,
            editors=[*editors, *filter(None, [hook(visit) for hook in self._hooks.editors])],
        )
        try:
            return await exchange.run()
        except Replaced as replaced:
            return replaced.instead
        except RefusedResponse as error:
            if (key := (preview.name, str(error))) not in self._warned:
                self._warned[key] = True
                fields = {"preview": preview.name, "port": route.port, "reason": str(error)}
                log.warning("an app's response was refused", extra=fields)
            return pages.refused_response(str(error))
        except (Unreachable, BadResponse, TimeoutError) as error:
            if isinstance(error, Unreachable):
                self._gates.suspect(upstream.machine_id)
            fields = {"preview": preview.name, "port": route.port, "reason": repr(error)}
            log.debug("a request was not answered in full", extra=fields)
            # Where a response had begun, the connection is closed and the page goes nowhere.
            return pages.TIMED_OUT if isinstance(error, TimeoutError) else pages.NOT_ANSWERING
        finally:
            self._revocation.forget(ticket)

    def close(self) -> None:
        self._revocation.close()
        while self._upstreams:
            self._upstreams.popitem()[1].pool.close()

    async def _reach(self, id: str, port: int) -> socket.socket:
        try:
            connection = await self._dial(id, port)
        except NodeAway:
            self._away[id] = True
            self._gates.suspect(id)
            raise
        if self._away.pop(id, False):
            # The new node needs the machine's secrets again, and its worker sends them.
            self._gates.note_return(id)
        return connection

    def _is_current(self, upstream: Upstream) -> bool:
        return self._gates.epoch(upstream.machine_id) == upstream.epoch
