"""Who is let in on a copy's host: whoever has its token, and anyone if its preview is public."""

from dataclasses import dataclass
from hmac import compare_digest

from aiohttp import web

from previewer.common.errors import Unauthorized, Unavailable
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.headers import TOKEN_HEADER
from previewer.common.proxy.routes import Address, Hosts
from previewer.server import policy
from previewer.server.auth.callers import Caller
from previewer.server.auth.identities import Identities
from previewer.server.auth.preview_sessions import ENTRANCE
from previewer.server.copies import refusals
from previewer.server.copies.catalog import Copies, Copy
from previewer.server.copies.rights import may_copy
from previewer.server.gateway import pages, sources
from previewer.server.gateway.cookies import cookie_header, cookie_in
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.handovers import Handovers, Stop
from previewer.server.gateway.onward import onward_path
from previewer.server.gateway.pages import Page
from previewer.server.gateway.reviewer import ACCESS, PREFIX, is_reserved
from previewer.server.gateway.visit import ANYONE, Visit
from previewer.server.model import Preview, Release
from previewer.server.policy.privacy import asks_for_privacy
from previewer.server.store import Store

LOGINS = f"{PREFIX}/as/"


@dataclass(frozen=True)
class VisitedCopy:
    """A copy, as one request on its host finds it. To other features it looks like a view."""

    copy: Copy
    # The copy's maker if the request has the token, and otherwise anyone.
    visitor: Caller

    @property
    def release(self) -> Release:
        return self.copy.batch.release

    def label_for(self, label: str) -> str:
        return self.copy.hosts.for_view(label)

    def link_to(self, label: str, target: str) -> str:
        """Return the path of the reviewer's page, as no link on the preview leads into a copy."""
        return f"{PREFIX}/"

    async def open_for_changes(self) -> str:
        return self.copy.id


@dataclass(frozen=True, kw_only=True)
class CopyGuard:
    store: Store
    hosts: Hosts
    guard: Guard
    handovers: Handovers
    identities: Identities
    copies: Copies

    async def check(self, request: web.BaseRequest, host: Address) -> Visit | web.Response | None:
        """Return the visit or its refusal, or None if the host is no copy's."""
        if (copy := self.copies.on_host(host.label, host.domain)) is None:
            return None
        preview = self.store.previews.last(id=copy.batch.preview_id, removed_at=None)
        if not (preview and copy.is_live):
            return pages.respond(request, refusals.ENDED)
        label = copy.hosts.for_preview(host.label)
        if not (label and copy.batch.release.answers_on(preview.name, label)):
            return pages.respond(request, refusals.NO_HOST)
        shown = self._token_in(request)
        has_token = compare_digest(shown.encode(errors="replace"), copy.token.encode())
        visitor = copy.batch.maker if has_token else ANYONE
        visit = Visit(request, host.with_label(label), preview, visitor, VisitedCopy(copy, visitor))
        if self._is_preflight_for_token(visit, copy):
            return sources.allow_preflight(request)
        # A name may pass from one copy to the next, and an earlier run's tests may still be going.
        if not has_token and (TOKEN_HEADER in request.headers or request.path == ENTRANCE):
            return pages.respond(request, refusals.NEEDS_TOKEN)
        try:
            admitted = await self._admit(visit, copy)
        except Unavailable:
            admitted = pages.UNVERIFIED
        if isinstance(admitted, Page):
            return pages.respond(request, admitted)
        if not is_reserved(request) or request.path == ACCESS or request.path.startswith(LOGINS):
            return admitted
        if request.path == ENTRANCE:
            return self._enter(admitted, copy)
        return pages.respond(request, refusals.NO_PAGE)

    async def still_admits(self, visit: Visit) -> bool:
        """Whether a request in flight may go on. An outage at the code host does not end it."""
        assert isinstance(visit.view, VisitedCopy)
        try:
            return isinstance(await self._admit(visit, visit.view.copy), Visit)
        except Unavailable:
            return True

    def cookie_for(self, visit: Visit, copy: Copy) -> str | None:
        """Return the Set-Cookie value for a page that was let in only by the token's header.

        A browser that a test drives may not add that header to a WebSocket or a worker's requests.
        """
        request = visit.request
        has_cookie = cookie_in(request, self._cookie) == copy.token
        if has_cookie or not pages.is_navigation(request) or self._is_open(visit, copy):
            return None
        return cookie_header(self._cookie, copy.token, visit.origin_of(visit.address.label))

    @property
    def _cookie(self) -> str:
        return self.identities.preview_sessions.cookie_name("copy")

    def _token_in(self, request: web.BaseRequest) -> str:
        if TOKEN_HEADER in request.headers:
            return request.headers[TOKEN_HEADER].strip()
        if request.path == ENTRANCE:
            return request.query.get("token", "")
        return cookie_in(request, self._cookie)

    async def _admit(self, visit: Visit, copy: Copy) -> Visit | Page:
        assert visit.view
        request, preview, visitor = visit.request, visit.preview, visit.view.visitor
        if visitor is ANYONE:
            admitted = self._is_open(visit, copy) and await self.guard.admit(visit)
            return admitted or refusals.NEEDS_TOKEN
        by_cookie = TOKEN_HEADER not in request.headers
        if by_cookie and not sources.is_from_own_page(
            request, lambda: self._is_own_source(request, copy)
        ):
            return refusals.FOREIGN
        if not await self._has_rights(visitor, preview):
            return refusals.ENDED
        # A link in a copy's mail can log in to the preview too, which has the same keys.
        if self._is_inbox(visit) and not await visitor.may_read_mail(preview):
            return refusals.NO_MAIL
        return visit

    async def _has_rights(self, maker: Caller, preview: Preview) -> bool:
        allowed = await may_copy(maker, self.store.previews.last(id=preview.id) or preview)
        try:
            self.identities.confirm(maker)
        except Unauthorized:
            return False
        return allowed

    def _is_open(self, visit: Visit, copy: Copy) -> bool:
        """Whether the request needs no token. A checkpoint may hold data that was since removed."""
        request, address, preview, *_ = visit
        if copy.batch.source == "checkpoint" or self._is_inbox(visit):
            return False
        # A later commit may have opened the preview, and the copy still runs the one that did not.
        is_restricted = copy.batch.release.project.preview.access == "collaborators"
        if is_restricted and not asks_for_privacy(preview):
            return False
        return self.guard.is_public(address, preview, target_of(request))

    def _is_inbox(self, visit: Visit) -> bool:
        return policy.is_guarded_inbox(visit.preview, visit.address.label, visit.release)

    def _is_preflight_for_token(self, visit: Visit, copy: Copy) -> bool:
        """Whether this is a preflight from the copy's own page, for a call that has the token."""
        request = visit.request
        if not (sources.is_preflight(request) and self._is_own_source(request, copy)):
            return False
        asked = request.headers.get("Access-Control-Request-Headers", "").lower()
        return TOKEN_HEADER.lower() in asked or not self._is_open(visit, copy)

    def _is_own_source(self, request: web.BaseRequest, copy: Copy) -> bool:
        source = sources.source_of(request, self.hosts)
        return source is not None and self.copies.on_host(source.label, source.domain) is copy

    def _enter(self, visit: Visit, copy: Copy) -> web.Response:
        """Trade the token for a cookie on each of the copy's hosts, and go on to `?next=`."""
        labels = dict.fromkeys(
            [visit.address.label, *copy.batch.release.labels(visit.preview.name)]
        )
        stops = [
            Stop(origin, [cookie_header(self._cookie, copy.token, origin)])
            for origin in map(visit.origin_of, labels)
        ]
        return self.handovers.begin(visit.request, stops, stops[0].origin + onward_path(visit))
