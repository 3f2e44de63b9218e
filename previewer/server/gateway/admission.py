"""What each request gets: its preview's app, a wait at the gate, or a page."""

from collections import Counter
from functools import partial

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.proxy.routes import Address, Hosts, find_route
from previewer.server.auth.identities import Identities
from previewer.server.gateway import handovers, limits, pages
from previewer.server.gateway.bucket import serve_bucket
from previewer.server.gateway.crawlers import is_crawler
from previewer.server.gateway.error_pages import withhold_errors
from previewer.server.gateway.forwarder import Dial, Forwarder, Upstream
from previewer.server.gateway.frames import guard_frames
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.handovers import Handovers
from previewer.server.gateway.hooks import GatewayHooks
from previewer.server.gateway.notices import Notices, has_ended, page_for
from previewer.server.gateway.pages import Page
from previewer.server.gateway.reviewer import ReviewerRoutes, answer_for_any_host, is_reserved
from previewer.server.gateway.service_workers import add_listener
from previewer.server.gateway.visit import Anonymous, Visit, only_reads
from previewer.server.machines.gates import Cut, Gates, Refused, StillClosed, Ticket
from previewer.server.machines.sites import site_of
from previewer.server.model import Use
from previewer.server.policy import domain_obstacle
from previewer.server.store import Store


class Gateway:
    def __init__(
        self, *, settings: Settings, store: Store, gates: Gates, dial: Dial, identities: Identities
    ) -> None:
        self._settings = settings
        self._store = store
        self._gates = gates
        self.hosts = Hosts.of_server(settings)
        self.hooks = GatewayHooks()
        self.hooks.editors += [withhold_errors, guard_frames, add_listener, serve_bucket]
        self.handovers = Handovers()
        self.guard = Guard(settings, store, identities, self.handovers)
        self.forwarder = Forwarder(settings, gates, dial, self.hooks)
        self.notices = Notices(settings, store, self.guard)
        self._reviewer = ReviewerRoutes(
            store=store, guard=self.guard, notices=self.notices, hooks=self.hooks
        )
        self._requests: Counter[tuple[str, bool]] = Counter()

    async def handle(self, request: web.BaseRequest, address: Address) -> web.StreamResponse:
        if request.method == "CONNECT":
            return pages.respond(request, pages.NO_TUNNELS)
        if reserved := is_reserved(request):
            if (response := answer_for_any_host(request)) is not None:
                return response
            if request.path == handovers.PATH:
                return self.handovers.follow(request, address)
        upstream = None if reserved else self.forwarder.find(address.name)
        visit = await self._admit(request, address, upstream, reserved=reserved)
        if not isinstance(visit, Visit):
            return visit
        return await (self._reviewer.handle(visit) if reserved else self._relay(visit, upstream))

    async def _admit(
        self,
        request: web.BaseRequest,
        address: Address,
        upstream: Upstream | None,
        *,
        reserved: bool,
    ) -> Visit | web.Response:
        """Find the preview whose host this is, and have its guard check the request."""
        for check in self.hooks.view_guards if address.is_view else ():
            if (checked := await check(request, address)) is not None:
                return checked
        preview = upstream.preview if upstream else self._store.previews.last(name=address.name)
        if preview is None or address.domain != self._settings.domain(preview.isolated):
            return pages.respond(request, pages.unknown(address))
        is_over = preview.spec.removed_at or preview.spec.closed_at
        if not is_over and domain_obstacle(preview.provenance, self._settings):
            return pages.respond(request, pages.NO_FORK_DOMAIN)
        if address.is_tenant and preview.status.release and not preview.has_tenants:
            return pages.respond(request, pages.NO_TENANT)
        if reserved and (response := self._reviewer.open(request, address, preview)) is not None:
            return response
        return await self.guard.check(request, address, preview)

    async def _relay(self, visit: Visit, upstream: Upstream | None) -> web.StreamResponse:
        request, preview = visit.request, visit.preview
        # Strangers on a public path cannot crowd out those who have logged in.
        budget = (preview.id, isinstance(visit.caller, Anonymous))
        if self._requests[budget] >= limits.REQUESTS_PER_PREVIEW:
            return pages.respond(request, pages.CROWDED, preview)
        self._requests[budget] += 1
        try:
            return await self._choose_machine(visit, upstream)
        finally:
            self._requests[budget] -= 1
            if not self._requests[budget]:
                del self._requests[budget]

    def close(self) -> None:
        self.forwarder.close()

    async def _choose_machine(self, visit: Visit, upstream: Upstream | None) -> web.StreamResponse:
        for intercept in self.hooks.interceptors:
            if not isinstance(onward := await intercept(visit), Visit):
                return onward
            if onward is not visit:
                visit, upstream = onward, None
        return await self._pass_gate(visit, upstream)

    async def _pass_gate(self, visit: Visit, upstream: Upstream | None) -> web.StreamResponse:
        """Send the request to the preview's own machine, waking it if need be."""
        request, preview = visit.request, visit.preview
        if not upstream and (page := self._page_without_waiting(visit)):
            return await self.notices.respond(visit, page)
        use = Use.VISITED if only_reads(request) else Use.WRITTEN
        admission = self._gates.admit(
            preview.id, timeout=limits.HOLD_SECONDS, passive=is_crawler(request), use=use
        )
        try:
            async with admission as ticket:
                if upstream and upstream.epoch == ticket.epoch:
                    return await self._serve(visit, upstream, ticket)
                return await self._serve_after_wait(visit, ticket)
        except (Refused, StillClosed, Cut):
            return await self._explain(visit)

    def _page_without_waiting(self, visit: Visit) -> Page | None:
        request, address, preview, *_ = visit
        page = page_for(preview)
        if page is pages.DEPLOYING:
            closed = not self._gates.is_open(preview.id)
            return page if closed and pages.is_navigation(request) else None
        if page is pages.HALTED and not is_crawler(request):
            # The preview's worker may try to start the machine once more.
            return None
        if page is None and is_crawler(request) and not self._gates.is_open(preview.id):
            return pages.ASLEEP
        if page is None and preview.status.release:
            # A mistyped process is no reason to wake a machine.
            site = site_of(self._settings, preview, preview.status.release.project)
            return None if find_route(site, address, "/") else pages.unknown(address)
        return page

    async def _serve_after_wait(self, visit: Visit, ticket: Ticket) -> web.StreamResponse:
        preview = visit.preview
        upstream = self.forwarder.find(preview.name)
        if upstream is None or upstream.epoch != ticket.epoch:
            # A deploy may have changed the processes while the request waited.
            fresh = self._store.previews.last(id=preview.id)
            if not (fresh and fresh.status.release) or has_ended(fresh):
                return await self._explain(visit)
            upstream = self.forwarder.open(fresh, fresh.status.release, ticket.epoch)
        checked = await self.guard.check_again(visit)
        if not isinstance(checked, Visit):
            return checked
        return await self._serve(checked, upstream, ticket)

    async def _serve(self, visit: Visit, upstream: Upstream, ticket: Ticket) -> web.StreamResponse:
        self.hooks.forwarding(visit)
        is_allowed = partial(self.guard.still_admits, visit)
        answer = await self.forwarder.forward(visit, upstream, ticket, is_allowed)
        return await self.notices.respond(visit, answer) if isinstance(answer, Page) else answer

    async def _explain(self, visit: Visit) -> web.Response:
        if not self._store.previews.count(id=visit.preview.id):
            return pages.respond(visit.request, pages.GONE)
        checked = await self.guard.check_again(visit)
        if not isinstance(checked, Visit):
            return checked
        return await self.notices.respond(checked, page_for(checked.preview) or pages.NOT_READY)
