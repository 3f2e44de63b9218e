"""Answering a request from a view: one that its browser has chosen, or a running deploy's."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlencode, urlsplit

from aiohttp import web

from previewer.auth.view_sessions import ViewSession
from previewer.errors import NoRoom, PreviewerError, Unavailable
from previewer.gateway import limits, pages
from previewer.gateway.crawlers import is_crawler
from previewer.gateway.forwarder import Forwarder
from previewer.gateway.guard import Guard
from previewer.gateway.pages import Page
from previewer.gateway.revocation import IsAllowed
from previewer.gateway.view_choice import ViewChoice
from previewer.gateway.view_editors import VIEW_HEADER, ChosenViewEditor, DeployViewEditor
from previewer.gateway.visit import Visit
from previewer.previews.gates import Gates
from previewer.proxy.exchange import SAFE_METHODS, Editor
from previewer.store import Store
from previewer.views.catalog import Subject, TooManyViews, View, Views

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Viewer:
    store: Store
    gates: Gates
    views: Views
    guard: Guard
    choice: ViewChoice
    forwarder: Forwarder

    async def serve_during_deploy(self, visit: Visit) -> web.StreamResponse | None:
        """None if the request is for the preview's own machine after all."""
        if not _only_reads(visit.request) or is_crawler(visit.request):
            return None
        with suppress(PreviewerError, TimeoutError):
            async with asyncio.timeout(limits.SNAPSHOT_SECONDS):
                subject = await self._await_snapshot(visit.preview.id)
            if subject:
                view = self.views.open(visit.preview.id, subject)
                is_allowed = partial(self.guard.still_admits, visit)
                return await self._serve(visit, view, DeployViewEditor(), is_allowed)
        return None

    async def serve_chosen(self, visit: Visit, session: ViewSession) -> web.StreamResponse:
        request, address, preview, _ = visit
        try:
            if (subject := await self.choice.subject(preview, session)) is None:
                return _refuse(visit, pages.VIEW_ENDED)
        except Unavailable:
            return _refuse(visit, pages.UNVERIFIED)
        if not (address.is_tenant or address.label in preview.labels):
            # The guard knows only the preview's own hosts, and so only its own inbox.
            return _refuse(visit, pages.UNKNOWN, subject)
        if not (session.writable or _only_reads(request)):
            return _refuse(visit, pages.READ_ONLY, subject)
        editor = ChosenViewEditor(self.choice, visit, session, subject)
        try:
            view = self.views.open(preview.id, subject, session.id if session.writable else None)
            return await self._serve(visit, view, editor, partial(self._may_stay, visit, session))
        except PreviewerError as error:
            failure = self.views.failure(preview.id, subject)
            if isinstance(failure or error, NoRoom | TooManyViews):
                return _refuse(visit, pages.VIEW_CROWDED, subject)
            return _refuse(visit, pages.VIEW_FAILED if failure else pages.VIEW_STARTING, subject)

    async def _await_snapshot(self, id: str) -> Subject | None:
        """The gate closes a moment before the snapshot is taken."""
        deploys, gates = self.store.deploys, self.gates
        while deploys.count(owner_id=id, status="running") and not gates.is_open(id):
            if subject := self.views.of_deploy(self.store.previews.get(id)):
                return subject
            await asyncio.sleep(POLL_SECONDS)
        return None

    async def _serve(
        self, visit: Visit, view: View, editor: Editor, is_allowed: IsAllowed
    ) -> web.StreamResponse:
        request, preview = visit.request, visit.preview
        slow_page = view.subject.kind == "base" and pages.is_navigation(request)
        patience = limits.BASE_SECONDS if slow_page else limits.HOLD_SECONDS
        waits = not self.gates.is_open(view.id)
        async with self.gates.admit(view.id, timeout=patience) as ticket:
            checked = await self.guard.check_again(visit) if waits else visit
            if not isinstance(checked, Visit):
                return checked
            upstream = self.forwarder.find(preview.name, view.id) or self.forwarder.open(
                preview, view.subject.release, ticket.epoch, view.id
            )
            return await self.forwarder.forward(visit, upstream, ticket, editor, is_allowed)

    async def _may_stay(self, visit: Visit, session: ViewSession) -> bool:
        with suppress(Unavailable):
            if await self.choice.subject(visit.preview, session) is None:
                return False
        return await self.guard.still_admits(visit)


def _only_reads(request: web.BaseRequest) -> bool:
    """What is said over a WebSocket may well write."""
    is_websocket = request.headers.get("Upgrade", "").lower() == "websocket"
    return request.method in SAFE_METHODS and not is_websocket


def _refuse(visit: Visit, page: Page, subject: Subject | None = None) -> web.Response:
    request = visit.request
    path = request.raw_path
    if request.method != "GET":
        # The form's own page.
        with suppress(ValueError):
            path = (
                urlsplit(request.headers.get("Referer", ""))._replace(scheme="", netloc="").geturl()
            )
    onward = urlencode({"next": path}, errors="replace")
    links = {"Allow changes": f"/.previewer/write?{onward}"} if page is pages.READ_ONLY else {}
    links["Leave the view"] = f"/.previewer/live?{onward}"
    response = pages.respond(request, page, visit.preview, links)
    if subject:
        response.headers[VIEW_HEADER] = subject.name
    return response
