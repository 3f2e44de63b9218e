"""Passing a request on to a view's machine, once that runs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from previewer.common.errors import PreviewerError, Unavailable
from previewer.common.proxy.editing import Answer, Editor
from previewer.server.gateway import limits, pages
from previewer.server.gateway.bar import Bar
from previewer.server.gateway.forwarder import Forwarder
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.pages import Page
from previewer.server.gateway.revocation import IsAllowed
from previewer.server.gateway.sources import is_for_tab
from previewer.server.gateway.translation import Translation
from previewer.server.gateway.visit import Visit, only_reads
from previewer.server.machines.gates import Gates
from previewer.server.store import Store
from previewer.server.views import refusals
from previewer.server.views.catalog import View, Views
from previewer.server.views.leased import LeasedView
from previewer.server.views.pooled import PooledHost
from previewer.server.views.rights import Rights


class _Marking(Editor):
    def __init__(self, name: str) -> None:
        self._name = name

    def response(self, answer: Answer) -> None:
        answer.replace_header(refusals.VIEW_HEADER, self._name)
        # The preview knows a view's stray requests by their Origin, which a stricter policy hides.
        answer.replace_header("Referrer-Policy", "strict-origin-when-cross-origin")


@dataclass(frozen=True, kw_only=True)
class ViewRelay:
    store: Store
    gates: Gates
    forwarder: Forwarder
    guard: Guard
    views: Views
    rights: Rights

    async def intercept(self, visit: Visit) -> web.StreamResponse | Visit:
        """Answer a request on a view's host, and return any other."""
        if not isinstance(leased := visit.view, LeasedView):
            return visit
        try:
            if not only_reads(visit.request):
                await leased.open_for_changes()
            view, may_stay = leased.open(), partial(self._may_stay, visit, leased)
            editors = partial(self._editors, visit, leased, view)
            answer = await self.forward(visit, view, may_stay, editors)
        except PreviewerError as error:
            failure = self.views.failure(visit.preview.id, leased.subject)
            answer = refusals.for_failure(error, failure)
        return refusals.respond(visit, answer) if isinstance(answer, Page) else answer

    async def forward(
        self,
        visit: Visit,
        view: View,
        may_stay: IsAllowed,
        editors: Callable[[], Sequence[Editor]],
    ) -> web.StreamResponse | Page:
        """Wait for the view, and relay the request unless its visitor has lost access meanwhile."""
        is_slow_page = view.subject.kind == "base" and pages.is_navigation(visit.request)
        patience = limits.BASE_SECONDS if is_slow_page else limits.HOLD_SECONDS
        waits, preview = not self.gates.is_open(view.id), visit.preview
        async with self.gates.admit(view.id, timeout=patience) as ticket:
            if waits and not await may_stay():
                return refusals.VIEW_ENDED
            upstream = self.forwarder.find(preview.name, view.id) or self.forwarder.open(
                preview, view.subject.release, ticket.epoch, view.id
            )
            return await self.forwarder.forward(visit, upstream, ticket, may_stay, *editors())

    def _editors(self, visit: Visit, leased: LeasedView, view: View) -> list[Editor]:
        editors = [Translation(leased.hosts), _Marking(view.subject.name)]
        if leased.lease.pool:
            editors.append(PooledHost(visit.request.headers.get("Origin")))
        if not is_for_tab(visit.request):
            return editors
        bar = Bar(
            visit.request,
            "views/bar.html",
            subject=view.subject,
            booted=view.booted and view.subject.kind == "checkpoint",
            report=self.store.bug_reports.last(command_id=view.subject.id),
            lease=leased.lease,
            domain=leased.hosts.domain,
        )
        return [*editors, bar]

    async def _may_stay(self, visit: Visit, leased: LeasedView) -> bool:
        """Whether the visitor still has their rights. An outage at the code host ends nothing."""
        with suppress(Unavailable):
            grant = leased.lease.grant
            visitor = await self.rights.visitor(visit.request, grant)
            if not await self.rights.may_see(visitor, grant, visit.preview, leased.subject):
                return False
        return await self.guard.still_admits(visit)
