"""Who may open a private preview.

The guard is asked first, so that a stranger learns nothing and wakes nothing.
"""

import time
from contextlib import suppress
from urllib.parse import urlencode

from aiohttp import web
from cachetools import LRUCache

from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError, Unavailable
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.headers import TOKEN_HEADER
from previewer.common.proxy.routes import Address, Hosts
from previewer.server import policy
from previewer.server.auth.callers import Caller, ShareLinkHolder
from previewer.server.auth.identities import Identities
from previewer.server.auth.preview_sessions import (
    INVITED_COOKIE,
    SESSION,
    TENANTS_COOKIE,
    PreviewSession,
)
from previewer.server.gateway import pages
from previewer.server.gateway.cookies import cookie_header, cookie_in, tenants_domain
from previewer.server.gateway.handovers import Handovers, Stop
from previewer.server.gateway.onward import way_back
from previewer.server.gateway.pages import Page
from previewer.server.gateway.sources import (
    allow_preflight,
    is_from_own_page,
    is_preflight,
    is_top_level,
    source_of,
)
from previewer.server.gateway.visit import ANYONE, Anonymous, Visit
from previewer.server.model import Preview
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of

INVITATION_SECONDS = 180 * 24 * 3600


class Guard:
    def __init__(
        self, settings: Settings, store: Store, identities: Identities, handovers: Handovers
    ) -> None:
        self._handovers = handovers
        self._settings = settings
        self._store = store
        self._identities = identities
        self._hosts = Hosts.of_server(settings)
        self._sessions = identities.preview_sessions
        self._cookie = self._sessions.cookie_name(SESSION)
        # Privacy is cached by preview and database commit, so most requests need no query.
        self._privacy: LRUCache[tuple[str, int], policy.Privacy] = LRUCache(1000)

    async def check(
        self, request: web.BaseRequest, address: Address, preview: Preview
    ) -> Visit | web.Response:
        """Return the visit if the request is let in, or else the response that it gets."""
        if self.is_public(address, preview, target_of(request)):
            return Visit(request, address, preview, Anonymous(self._privacy_of(preview).is_private))
        if is_preflight(request) and self._is_own_source(request, preview):
            return allow_preflight(request)
        try:
            return await self._authorize(request, address, preview)
        except Unavailable:
            return pages.respond(request, pages.UNVERIFIED)
        except PreviewerError:
            return self._turn_away(request, address, preview)

    async def check_again(self, visit: Visit) -> Visit | web.Response:
        """Check a visit again after a wait, in which its privacy or token may have changed."""
        request, address, preview, *_ = self._current(visit)
        return await self.check(request, address, preview)

    async def visitor(self, visit: Visit) -> Caller:
        """Return the caller whose token or session the request has, even on a public page."""
        request, address, preview, _, view = visit
        if view:
            return view.visitor
        with suppress(PreviewerError):
            if secret := request.headers.get(TOKEN_HEADER):
                return await self._identities.identify(secret.strip())
            if held := self._session(request, address, preview):
                return self._identities.holder(self._store.tokens.last(id=held.token_id))
        return ANYONE

    async def admit(self, visit: Visit) -> Visit | None:
        """Apply the access rule to a visit whose caller is known by other means than a session."""
        request, address, preview, caller, _ = visit
        if self.is_public(address, preview, target_of(request)):
            return visit._replace(caller=Anonymous(self._privacy_of(preview).is_private))
        return visit if await self._may_open(caller, address, preview) else None

    def enter(self, request: web.BaseRequest, address: Address, preview: Preview) -> web.Response:
        """Trade a ticket for a session cookie on each of the preview's hosts."""
        sealed = request.query.get("ticket", "")
        ticket = self._sessions.read("ticket", preview, sealed, PreviewSession)
        if not (ticket and (token := self._store.tokens.last(id=ticket.token_id))):
            return pages.respond(request, pages.STALE_TICKET)
        held = PreviewSession(token_id=token.id, labels=preview.labels)
        session = self._sessions.seal(SESSION, preview, held, token.expires_at)
        seconds = int(token.expires_at.timestamp() - time.time())
        remembered = INVITATION_SECONDS if token.kind == "share" else 0
        stops = []
        for host in map(address.with_label, dict.fromkeys([address.label, *preview.labels])):
            origin, domain = host.origin, tenants_domain(host, preview)
            cookies = [
                cookie_header(self._cookie, session, origin, max_age=seconds),
                cookie_header(INVITED_COOKIE, "1", origin, max_age=remembered, domain=domain),
            ]
            if domain:
                cookies += [
                    cookie_header(TENANTS_COOKIE, session, origin, max_age=seconds, domain=domain)
                ]
            stops.append(Stop(origin, cookies))
        return self._handovers.begin(request, stops, ticket.destination)

    def login_url(self, visit: Visit, target: str | None = None) -> str:
        """Return the URL that has the visitor log in, and go on to the target or come back."""
        label, target = visit.address.label, target or target_of(visit.request)
        if visit.view:
            label, target = visit.preview.name, visit.view.link_to(label, target)
        query = urlencode({"label": label, "path": target}, errors="replace")
        return f"{self._settings.url}/open/{visit.preview.name}?{query}"

    def ask_for_login(self, visit: Visit, visitor: Caller, refusal: Page) -> web.Response:
        """Send a browser with no login to get one, and give anyone else the refusal."""
        request, login = visit.request, self.login_url(visit)
        if (
            visitor is ANYONE
            and pages.is_navigation(request)
            and TOKEN_HEADER not in request.headers
        ):
            return pages.redirect(login)
        links = {"Log in": login} if isinstance(visitor, ShareLinkHolder) else {}
        return pages.respond(request, refusal, links=links | way_back(visit))

    async def still_admits(self, visit: Visit) -> bool:
        """Whether a request in flight may go on. An outage at the code host does not end it."""
        request, address, preview, caller, _ = self._current(visit)
        if self.is_public(address, preview, target_of(request)):
            return True
        try:
            self._identities.confirm(caller)
            return await _may_visit(caller, address, preview)
        except PreviewerError as error:
            return isinstance(error, Unavailable)

    def _current(self, visit: Visit) -> Visit:
        """Return the visit with its preview read anew.

        A deploy can change the access rule, and does not end the requests to a view.
        """
        return visit._replace(
            preview=self._store.previews.last(id=visit.preview.id) or visit.preview
        )

    def is_public(self, address: Address, preview: Preview, target: str) -> bool:
        """Whether anyone may request the target on this host."""
        if policy.is_guarded_inbox(preview, address.label):
            return False
        return self._privacy_of(preview).opens(target.partition("?")[0])

    def _privacy_of(self, preview: Preview) -> policy.Privacy:
        key = preview.id, self._store.commits
        if (privacy := self._privacy.get(key)) is None:
            # The caller's record can be as old as its connection to the machine.
            current = self._store.previews.last(id=preview.id) or preview
            privacy = self._privacy[key] = privacy_of(self._settings, self._store, current)
        return privacy

    async def _may_open(self, caller: Caller, address: Address, preview: Preview) -> bool:
        allowed = await _may_visit(caller, address, preview)
        # The token may have ended while the code host was being asked.
        self._identities.confirm(caller)
        return allowed

    async def _authorize(
        self, request: web.BaseRequest, address: Address, preview: Preview
    ) -> Visit | web.Response:
        if secret := request.headers.get(TOKEN_HEADER):
            caller = await self._identities.identify(secret.strip())
            if not await self._may_open(caller, address, preview):
                return pages.respond(request, pages.FORBIDDEN)
            return Visit(request, address, preview, caller)
        if (held := self._session(request, address, preview)) is None:
            return self._turn_away(request, address, preview)
        caller = self._identities.holder(self._store.tokens.last(id=held.token_id))
        if not await self._may_open(caller, address, preview):
            if not self._privacy_of(preview).is_private or await caller.may_open(preview):
                # The dashboard would only send them back here.
                return pages.respond(request, pages.NOT_YOUR_MAIL)
            return self._turn_away(request, address, preview)
        if not is_from_own_page(request, lambda: self._is_own_source(request, preview)):
            return pages.respond(request, pages.FOREIGN)
        if is_top_level(request) and not set(preview.labels) <= set(held.labels):
            # A deploy has added a host name since, which its pages may be about to call.
            ticket = PreviewSession(
                token_id=held.token_id, destination=address.origin + target_of(request)
            )
            return pages.redirect(self._sessions.entrance(preview, address.own_label, ticket))
        return Visit(request, address, preview, caller)

    def _session(
        self, request: web.BaseRequest, address: Address, preview: Preview
    ) -> PreviewSession | None:
        cookie = cookie_in(request, TENANTS_COOKIE if address.is_tenant else self._cookie)
        return self._sessions.read(SESSION, preview, cookie, PreviewSession) if cookie else None

    def _turn_away(
        self, request: web.BaseRequest, address: Address, preview: Preview
    ) -> web.Response:
        if not pages.is_navigation(request) or TOKEN_HEADER in request.headers:
            return pages.respond(request, pages.PRIVATE)
        login = self.login_url(Visit(request, address, preview, ANYONE))
        if cookie_in(request, INVITED_COOKIE):
            return pages.respond(request, pages.LINK_ENDED, links={"Log in instead": login})
        return pages.redirect(login)

    def _is_own_source(self, request: web.BaseRequest, preview: Preview) -> bool:
        """Whether one of the preview's own pages has started the request."""
        if not (source := source_of(request, self._hosts)) or source.name != preview.name:
            return False
        return source.origin == self._settings.preview_url(source.label, preview.isolated)


async def _may_visit(caller: Caller, address: Address, preview: Preview) -> bool:
    inbox = policy.is_guarded_inbox(preview, address.label)
    return await (caller.may_read_mail(preview) if inbox else caller.may_open(preview))
