"""The pages under /.previewer/ on which a visitor enters a view, or leaves it."""

import secrets
from dataclasses import dataclass

from aiohttp import web

from previewer.common.names import COOKIE_PREFIX
from previewer.common.proxy.exchange import target_of
from previewer.server.gateway import pages
from previewer.server.gateway.cookies import cookie_header, cookie_in
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.handovers import Stop
from previewer.server.gateway.notices import Notices
from previewer.server.gateway.onward import onward_path, way_back
from previewer.server.gateway.reviewer import PREFIX
from previewer.server.gateway.visit import Visit
from previewer.server.model import Grant
from previewer.server.store import Store
from previewer.server.views import refusals
from previewer.server.views.catalog import Subject, Views
from previewer.server.views.entrance import Entrance, Entry, served_label, session_in
from previewer.server.views.leased import LeasedView
from previewer.server.views.rights import Rights

# By this cookie on the preview's host, a link leads a browser to the same view as the last time.
BROWSER_COOKIE = f"{COOKIE_PREFIX}viewer"


@dataclass(frozen=True, kw_only=True)
class ViewPages:
    store: Store
    guard: Guard
    notices: Notices
    views: Views
    rights: Rights
    entrance: Entrance

    async def find(self, visit: Visit, parts: list[str]) -> web.Response | None:
        if isinstance(visit.view, LeasedView):
            return await self._on_views_host(visit, visit.view, parts)
        match parts:
            case ["at", name]:
                return await self._enter_checkpoint(visit, name.strip().lower())
            case ["base"] if base := self.views.of_base(visit.preview):
                return await self._enter(visit, base, await self._grant(visit))
            case ["base"] if visit.preview.spec.closed_at:
                return await self.notices.respond(visit, pages.closed(visit.preview))
            case ["base"]:
                return pages.respond(visit.request, refusals.NO_BASE, links=way_back(visit))
        return None

    async def overview(self, visit: Visit, path: str) -> dict[str, object]:
        """Return what the page /.previewer/ says of views."""
        preview = visit.preview
        return {
            "deploy_view": preview.serves_during_deploy and self.views.of_deploy(preview),
            "view": visit.view.subject if isinstance(visit.view, LeasedView) else None,
            "has_base": self.views.of_base(preview) is not None,
        }

    async def _on_views_host(
        self, visit: Visit, view: LeasedView, parts: list[str]
    ) -> web.Response | None:
        request, address, preview, *_ = visit
        origin = address.origin if preview.answers_on(address.label) else _main_origin(visit)
        match parts:
            case ["live"]:
                await view.throw_away()
                return pages.redirect(origin + onward_path(visit))
            case ["at", _] | ["base"]:
                return pages.redirect(origin + target_of(request))
            case ["again"]:
                await view.throw_away()
                here, entry = Stop(visit.origin_of(address.label)), _entry_into(visit, view)
                return await self.entrance.enter(request, here, entry)
            case ["replaced"]:
                return pages.respond(request, refusals.REPLACED)
            case ["go"]:
                # Another host of the view has no cookie yet, as a tenant's has not at first.
                here, entry = Stop(visit.origin_of(address.label)), _entry_into(visit, view)
                shared = entry.own_session if "." in entry.label else None
                return self.entrance.lead(request, here, view.lease, entry, [entry.label], shared)
        return None

    async def _enter_checkpoint(self, visit: Visit, name: str) -> web.Response:
        request, preview = visit.request, visit.preview
        checkpoint = self.store.checkpoints.last(preview_id=preview.id, name=name)
        id, grant = checkpoint.id if checkpoint else "", await self._grant(visit)
        visitor = await self.guard.visitor(visit)
        if not await self.rights.may_view(visitor, grant, preview, id):
            if "key" in request.query:
                return pages.respond(request, pages.LINK_ENDED, links=way_back(visit))
            return self.guard.ask_for_login(visit, visitor, refusals.NOT_YOUR_CHECKPOINT)
        subject = self.views.of_checkpoint(preview, id)
        # A name can be used again, so a link that must not lead to other data also has the id.
        if subject is None or request.query.get("id", id) != id:
            return pages.respond(request, refusals.NO_CHECKPOINT, links=way_back(visit))
        return await self._enter(visit, subject, grant)

    async def _grant(self, visit: Visit) -> Grant:
        browser = cookie_in(visit.request, BROWSER_COOKIE)[:64] or secrets.token_hex(16)
        key = visit.request.query.get("key", "")
        return self.rights.grant_for(await self.guard.visitor(visit), browser, key)

    async def _enter(self, visit: Visit, subject: Subject, grant: Grant) -> web.Response:
        request, address, preview, *_ = visit
        label, path = address.label, ""
        # A report's address may hold a token, so its link on the pull request lacks it.
        report = self.store.bug_reports.last(command_id=subject.id)
        if report and "next" not in request.query and not report.path.startswith(PREFIX):
            label, path = report.label or label, report.path
        label = served_label(preview, subject, request.query.get("host", label))
        entry = Entry(
            preview=preview,
            subject=subject,
            visitor=await self.guard.visitor(visit),
            grant=grant,
            label=label,
            path=onward_path(visit, path),
            own_session=session_in(request, address.label),
        )
        here = Stop(address.origin, [cookie_header(BROWSER_COOKIE, grant.browser, address.origin)])
        return await self.entrance.enter(request, here, entry)


def _entry_into(visit: Visit, view: LeasedView) -> Entry:
    asked = visit.request.query.get("host", visit.address.label)
    label = served_label(visit.preview, view.subject, asked)
    return Entry(
        preview=visit.preview,
        subject=view.subject,
        visitor=view.visitor,
        grant=view.lease.grant,
        label=label,
        own_session=session_in(visit.request, label),
        path=onward_path(visit),
    )


def _main_origin(visit: Visit) -> str:
    return visit.address.with_label(visit.preview.name).origin
