"""Answering a browser whose view has lost its name or its subject."""

from dataclasses import dataclass

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.routes import Address
from previewer.server.gateway import pages, sources
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.handovers import Stop
from previewer.server.gateway.onward import own_path
from previewer.server.gateway.reviewer import is_reserved
from previewer.server.gateway.visit import Visit
from previewer.server.model import Lease
from previewer.server.store import Store
from previewer.server.views import refusals
from previewer.server.views.catalog import Views
from previewer.server.views.entrance import Entrance, Entry, served_label, session_in
from previewer.server.views.rights import Rights

AGAIN, LIVE = "/.previewer/again", "/.previewer/live"


@dataclass(frozen=True, kw_only=True)
class EndedViews:
    settings: Settings
    store: Store
    guard: Guard
    views: Views
    rights: Rights
    entrance: Entrance

    async def answer(
        self, request: web.BaseRequest, host: Address, lease: Lease, label: str | None
    ) -> web.Response:
        """Say that the view has ended, or let a page that nobody changed go on in a new one."""
        if not (preview := self.store.previews.last(id=lease.preview_id, removed_at=None)):
            return pages.respond(request, refusals.NO_VIEW)
        visit = Visit(
            request,
            host.with_label(preview.name),
            preview,
            await self.rights.visitor(request, lease.grant),
        )
        path = request.query.get("next", "") if is_reserved(request) else target_of(request)
        path = own_path(path) or "/"
        if request.path == LIVE:
            return pages.redirect(visit.address.origin + path)
        if lease.kind == "base":
            subject = self.views.of_base(preview)
        else:
            subject = self.views.of_checkpoint(preview, lease.subject_id)
        if not (
            subject
            and await self.guard.admit(visit)
            and await self.rights.may_see(visit.caller, lease.grant, preview, subject)
        ):
            return refusals.respond_outside(self.settings, request, preview, refusals.VIEW_ENDED)
        if request.path != AGAIN and (lease.changed or not sources.is_top_level(request)):
            page = refusals.CHANGES_GONE if lease.changed else refusals.MOVED_ON
            return refusals.respond(visit, page)
        label = served_label(preview, subject, label or "")
        entry = Entry(
            preview=preview,
            subject=subject,
            visitor=visit.caller,
            grant=lease.grant,
            label=label,
            path=path,
            own_session=session_in(request, label),
        )
        return await self.entrance.enter(request, Stop(host.origin), entry)
