"""Who is let in on a view's host: its holder, for as long as their rights last."""

from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.errors import Unauthorized, Unavailable
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.headers import TOKEN_HEADER
from previewer.common.proxy.routes import Address, Hosts
from previewer.server import policy
from previewer.server.gateway import pages, sources
from previewer.server.gateway.cookies import cookie_in
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.pages import Page
from previewer.server.gateway.reviewer import is_reserved
from previewer.server.gateway.view_hosts import view_name_in
from previewer.server.gateway.visit import Visit
from previewer.server.model import Lease
from previewer.server.store import Store
from previewer.server.views import refusals
from previewer.server.views.catalog import Views
from previewer.server.views.ended import AGAIN, LIVE, EndedViews
from previewer.server.views.entrance import LEASE_COOKIE
from previewer.server.views.leased import LeasedView
from previewer.server.views.leases import Leases
from previewer.server.views.rights import Rights


@dataclass(frozen=True, kw_only=True)
class ViewGuard:
    settings: Settings
    store: Store
    hosts: Hosts
    guard: Guard
    views: Views
    leases: Leases
    rights: Rights
    ended: EndedViews

    async def check(self, request: web.BaseRequest, host: Address) -> Visit | web.Response:
        """Return the visit if the request is let in, or else the response that it gets."""
        # In a view, the worker never takes such an answer, so the app would only do the work twice.
        if "Service-Worker-Navigation-Preload" in request.headers:
            return web.Response(status=204, headers=pages.UNSHARED)
        try:
            return await self._check(request, host)
        except Unavailable:
            return pages.respond(request, pages.UNVERIFIED)
        except Unauthorized:
            return pages.respond(request, pages.PRIVATE)

    async def _check(self, request: web.BaseRequest, host: Address) -> Visit | web.Response:
        cookie = cookie_in(request, self.leases.sessions.cookie_name(LEASE_COOKIE))
        held, lease = self.leases.of_cookie(cookie), self.leases.on_host(host.label, host.domain)
        if held and held.name is None:
            return await self.ended.answer(request, host, held, None)
        preview = lease and self.store.previews.last(id=lease.preview_id, removed_at=None)
        if not (lease and preview and lease.domain == self.settings.domain(preview.isolated)):
            return pages.respond(request, refusals.NO_VIEW)
        if policy.domain_obstacle(preview.provenance, self.settings):
            return pages.respond(request, pages.NO_FORK_DOMAIN)
        hosts = self.leases.hosts_of(lease, preview)
        subject = self.leases.subject_of(lease, preview)
        label, is_holder = hosts.for_preview(host.label), held is not None and held.id == lease.id
        if subject is None:
            if is_holder:
                return await self.ended.answer(request, host, lease, label)
            return pages.respond(request, refusals.NO_VIEW)
        if not (label and subject.release.answers_on(preview.name, label)):
            return pages.respond(request, refusals.NO_VIEW)
        if sources.is_preflight(request) and self._is_own_source(request, lease):
            return sources.allow_preflight(request)

        visitor = await self.rights.visitor(request, lease.grant)
        view = LeasedView(
            store=self.store,
            views=self.views,
            lease=lease,
            subject=subject,
            hosts=hosts,
            visitor=visitor,
        )
        visit = Visit(request, host.with_label(label), preview, visitor, view)
        if not (is_holder or await self._has_holders_token(request, lease)):
            if not self._is_holders_script(visit, view, host):
                return self._send_to_own_view(visit, view)
        elif not sources.is_from_own_page(request, lambda: self._is_own_source(request, lease)):
            return pages.respond(request, refusals.FOREIGN)
        elif running := self.views.of_lease(lease):
            running.has_met_holder = True
        return await self._admit(visit, view)

    async def _admit(self, visit: Visit, view: LeasedView) -> Visit | web.Response:
        request, address, preview, visitor, _ = visit
        is_inbox = policy.is_guarded_inbox(preview, address.label, view.release)
        if is_inbox and not await visitor.may_read_mail(preview):
            return self.guard.ask_for_login(visit, visitor, pages.NOT_YOUR_MAIL)
        if (admitted := await self.guard.admit(visit)) is None:
            return self._follow_link(visit, view, pages.PRIVATE)
        if not await self.rights.may_see(visitor, view.lease.grant, preview, view.subject):
            return refusals.respond_outside(self.settings, request, preview, refusals.VIEW_ENDED)
        # Its pages would go on as if their changes were still there.
        has_lost_changes = view.lease.changed and not self.views.of_lease(view.lease)
        if has_lost_changes and request.path not in (AGAIN, LIVE):
            return refusals.respond(visit, refusals.CHANGES_GONE)
        return admitted

    async def _has_holders_token(self, request: web.BaseRequest, lease: Lease) -> bool:
        """Whether the request has the very token that the view was entered with."""
        if TOKEN_HEADER not in request.headers:
            return False
        nobody = lease.grant.model_copy(update={"token_id": None, "admin": None})
        shown = self.rights.grant_for(await self.rights.visitor(request, nobody), "")
        credential = shown.token_id or shown.admin
        return credential is not None and credential in (lease.grant.token_id, lease.grant.admin)

    def _is_holders_script(self, visit: Visit, view: LeasedView, host: Address) -> bool:
        """Whether a page of the view calls one of its other hosts, with no cookie but with the key.

        The preview itself answers such a call only if it is public. The key is no secret once the
        name has been another view's, or has a certificate of its own, which is published.
        """
        request, address, preview, *_ = visit
        has_key = address.label != preview.name and not (address.is_tenant or is_reserved(request))
        is_secret = not (view.lease.pool or self.store.certificates.count(id=host.hostname))
        is_open = self.guard.is_public(address, preview, target_of(request))
        is_inbox = policy.is_guarded_inbox(preview, address.label, view.release)
        is_call = self._is_own_source(request, view.lease) and not sources.is_top_level(request)
        return has_key and is_secret and is_open and is_call and not is_inbox

    def _is_own_source(self, request: web.BaseRequest, lease: Lease) -> bool:
        source = sources.source_of(request, self.hosts)
        return source is not None and (view_name_in(source.label), source.domain) == (
            lease.name,
            lease.domain,
        )

    def _send_to_own_view(self, visit: Visit, view: LeasedView) -> web.Response:
        """Answer a request that does not show itself to be the holder's."""
        request, address, preview, *_ = visit
        if address.label != preview.name and pages.is_navigation(request):
            query = urlencode({"host": address.label, "next": target_of(request)}, errors="replace")
            return pages.redirect(f"{visit.origin_of(preview.name)}/.previewer/go?{query}")
        running = self.views.of_lease(view.lease)
        # A pooled address may have been copied while it was another view's. And a client that keeps
        # no cookies would go round and round, starting a view each time.
        if view.lease.pool or (running and not running.has_met_holder):
            return pages.respond(request, refusals.NOT_YOUR_VIEW)
        return self._follow_link(visit, view, refusals.NOT_YOUR_VIEW)

    def _follow_link(self, visit: Visit, view: LeasedView, refusal: Page) -> web.Response:
        """Send a browser to the view's link, which has it log in and gives it a view of its own."""
        request, address, preview, *_ = visit
        if not pages.is_navigation(request):
            return pages.respond(request, refusal)
        label, target = address.label, target_of(request)
        if request.path in ("/.previewer/go", AGAIN):
            label, target = request.query.get("host", label), request.query.get("next", "/")
        return pages.redirect(address.with_label(preview.name).origin + view.link_to(label, target))
