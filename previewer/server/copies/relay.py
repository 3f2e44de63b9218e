"""Passing a request on to a copy's machine, which believes that it is the preview."""

from dataclasses import dataclass
from functools import partial

from aiohttp import web

from previewer.common.errors import PreviewerError
from previewer.common.proxy.editing import Answer, Editor
from previewer.server.copies import refusals
from previewer.server.copies.catalog import Copy
from previewer.server.copies.guard import CopyGuard, VisitedCopy
from previewer.server.gateway import limits, pages
from previewer.server.gateway.forwarder import Forwarder
from previewer.server.gateway.pages import Page
from previewer.server.gateway.translation import Translation
from previewer.server.gateway.visit import Visit
from previewer.server.machines.gates import Gates


class _FromCopy(Editor):
    def __init__(self, cookie: str | None) -> None:
        self._cookie = cookie

    def response(self, answer: Answer) -> None:
        # The preview knows a copy's stray requests by their Origin, which a stricter policy hides.
        answer.replace_header("Referrer-Policy", "strict-origin-when-cross-origin")
        if self._cookie:
            answer.fields.append(("Set-Cookie", self._cookie))


@dataclass(frozen=True, kw_only=True)
class CopyRelay:
    gates: Gates
    forwarder: Forwarder
    guard: CopyGuard

    async def intercept(self, visit: Visit) -> web.StreamResponse | Visit:
        """Answer a request on a copy's host, and return any other."""
        if not isinstance(visit.view, VisitedCopy):
            return visit
        copy = visit.view.copy
        try:
            answer = await self._forward(visit, copy) if copy.is_live else refusals.ENDED
        except PreviewerError:
            answer = refusals.STARTING if copy.is_live else refusals.ENDED
        return pages.respond(visit.request, answer) if isinstance(answer, Page) else answer

    async def _forward(self, visit: Visit, copy: Copy) -> web.StreamResponse | Page:
        preview, may_stay = visit.preview, partial(self.guard.still_admits, visit)
        waits = not self.gates.is_open(copy.id)
        async with self.gates.admit(copy.id, timeout=limits.HOLD_SECONDS) as ticket:
            if waits and not await may_stay():
                return refusals.ENDED
            upstream = self.forwarder.find(preview.name, copy.id) or self.forwarder.open(
                preview, copy.batch.release, ticket.epoch, copy.id
            )
            editors = Translation(copy.hosts), _FromCopy(self.guard.cookie_for(visit, copy))
            return await self.forwarder.forward(visit, upstream, ticket, may_stay, *editors)
