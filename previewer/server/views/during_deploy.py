"""Answering reads on the preview's own host from a running deploy's view."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from aiohttp import web

from previewer.common.errors import PreviewerError
from previewer.common.proxy.editing import Answer, Editor
from previewer.server.gateway import limits, pages
from previewer.server.gateway.crawlers import is_crawler
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.pages import Page
from previewer.server.gateway.visit import Visit, only_reads
from previewer.server.machines.gates import Gates
from previewer.server.store import Store
from previewer.server.views import refusals
from previewer.server.views.catalog import Subject, View, Views
from previewer.server.views.dropped_answers import DroppedAnswers
from previewer.server.views.relay import ViewRelay

POLL_SECONDS = 0.05
# The headers that change a browser's cookies, or send it on. The last two are htmx's redirects.
_COOKIES_AND_REDIRECTS = frozenset(
    {"set-cookie", "clear-site-data", "location", "refresh", "hx-redirect", "hx-location"}
)


class _AnswerDropped(Exception):
    """The request is for the preview's own machine. The visitor has been sent nothing."""


class _Dropping(Editor):
    """The editor that drops answers which set a cookie or redirect, and marks all others.

    Those are the signs of a GET that has written something, which would be lost with the view.
    """

    passes_interim_responses = False

    def __init__(self, dropped: DroppedAnswers, view: View, visit: Visit) -> None:
        self._dropped = dropped
        self._view = view
        self._visit = visit

    def response(self, answer: Answer) -> None:
        redirects = 300 <= answer.status < 400 and answer.status != 304
        if redirects or any(name.lower() in _COOKIES_AND_REDIRECTS for name, _ in answer.fields):
            self._dropped.add(self._view, self._visit)
        # That includes a second request for the URL, which was already on its way.
        if self._dropped.includes(self._view, self._visit):
            raise _AnswerDropped
        answer.replace_header(refusals.VIEW_HEADER, "deploy")


@dataclass(frozen=True, kw_only=True)
class DeployViews:
    store: Store
    gates: Gates
    guard: Guard
    views: Views
    relay: ViewRelay

    async def intercept(self, visit: Visit) -> web.StreamResponse | Visit:
        """Answer from the view, or return the visit if it is for the preview's own machine."""
        preview = visit.preview
        held = preview.serves_during_deploy and not self.gates.is_open(preview.id)
        if not held or preview.spec.closed_at:
            return visit
        if (response := await self._serve(visit)) is not None:
            return response
        return visit._replace(preview=self.store.previews.get(preview.id))

    async def _serve(self, visit: Visit) -> web.StreamResponse | None:
        request = visit.request
        # A body can be read only once, so it could not be sent again after a dropped answer.
        if not only_reads(request) or request.body_exists or is_crawler(request):
            return None
        with suppress(PreviewerError, TimeoutError):
            async with asyncio.timeout(limits.SNAPSHOT_SECONDS):
                subject = await self._await_snapshot(visit.preview.id)
            if subject:
                # The deploy may have changed the access rule during that wait.
                if not isinstance(checked := await self.guard.check_again(visit), Visit):
                    return checked
                view = self.views.open(visit.preview.id, subject)
                if (response := await self._ask(checked, view)) is not None:
                    return response
                if pages.is_navigation(request):
                    # The preview's gate holds other requests, but not a page during a deploy.
                    async with self.gates.admit(visit.preview.id, timeout=limits.HOLD_SECONDS):
                        pass
        return None

    @cached_property
    def _dropped(self) -> DroppedAnswers:
        return DroppedAnswers(self.views)

    async def _ask(self, visit: Visit, view: View) -> web.StreamResponse | None:
        """Relay the view's answer. Return None if the answer for this URL is dropped."""
        if self._dropped.includes(view, visit):
            return None
        may_stay, editor = (
            partial(self.guard.still_admits, visit),
            _Dropping(self._dropped, view, visit),
        )
        try:
            answer = await self.relay.forward(visit, view, may_stay, lambda: [editor])
        except _AnswerDropped:
            return None
        if answer is refusals.VIEW_ENDED:
            answer = pages.PRIVATE
        if isinstance(answer, Page):
            return pages.respond(visit.request, answer, visit.preview)
        return answer

    async def _await_snapshot(self, id: str) -> Subject | None:
        """Wait for the running deploy's snapshot.

        Return None if the deploy ends first. The gate closes a moment before the snapshot is taken.
        """
        deploys, gates = self.store.deploys, self.gates
        while deploys.count(owner_id=id, status="running") and not gates.is_open(id):
            if subject := self.views.of_deploy(self.store.previews.get(id)):
                return subject
            await asyncio.sleep(POLL_SECONDS)
        return None
