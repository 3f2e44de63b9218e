"""previewer's own pages on a preview's host: all that is below /.previewer/."""

from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web

from previewer.common.config.project import MAIL
from previewer.common.errors import Unavailable
from previewer.common.names import SEPARATOR
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.routes import Address
from previewer.server.auth.callers import ShareLinkHolder
from previewer.server.auth.preview_sessions import ENTRANCE
from previewer.server.gateway import pages
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.hooks import GatewayHooks
from previewer.server.gateway.notices import Notices, has_ended, page_for
from previewer.server.gateway.onward import onward_path
from previewer.server.gateway.sources import is_speculative
from previewer.server.gateway.visit import Visit
from previewer.server.model import Preview
from previewer.server.store import Store

PREFIX = "/.previewer"
ACCESS = f"{PREFIX}/access"
_WITHOUT_FEATURES: dict[str, object] = dict.fromkeys(
    ("deploy_view", "view", "has_base", "logins", "report", "has_bar", "review")
)


def is_reserved(request: web.BaseRequest) -> bool:
    """Whether the request is for /.previewer/ or a path below it."""
    target = target_of(request)
    return target.startswith(PREFIX) and target[len(PREFIX) :][:1] in ("", "/", "?")


def answer_for_any_host(request: web.BaseRequest) -> web.Response | None:
    """Return the answer to a reserved request that does not depend on the host, if it has one."""
    if request.path == f"{PREFIX}/ping":
        return web.Response(status=204, headers=pages.UNSHARED)
    # These pages start machines and log in, so only a real click may reach them.
    return web.Response(status=503, headers=pages.UNSHARED) if is_speculative(request) else None


@dataclass(frozen=True, kw_only=True)
class ReviewerRoutes:
    store: Store
    guard: Guard
    notices: Notices
    hooks: GatewayHooks

    def open(
        self, request: web.BaseRequest, address: Address, preview: Preview
    ) -> web.Response | None:
        """Answer a request that needs no access to the preview. Return None for any other."""
        if open_page := self.hooks.open_pages.get(request.path):
            return open_page(request, address, preview)
        if request.path == ENTRANCE and not address.is_tenant:
            return self.guard.enter(request, address, preview)
        target = request.query.get("next", "")
        if request.path == ACCESS and self.guard.is_public(address, preview, target):
            return _tell_worker(preview)
        return None

    async def handle(self, visit: Visit) -> web.Response:
        if visit.preview.spec.removed_at:
            return await self.notices.respond(visit, pages.GONE)
        try:
            return await self._route(visit)
        except Unavailable:
            return pages.respond(visit.request, pages.UNVERIFIED)

    async def _route(self, visit: Visit) -> web.Response:
        request = visit.request
        if request.method == "POST" and (take_form := self.hooks.forms.get(request.path)):
            return await take_form(visit)
        if request.method not in ("GET", "HEAD"):
            return pages.respond(request, pages.NOT_OURS)
        parts = request.path.rstrip("/").split("/")[2:]
        for find_page in self.hooks.pages:
            if (response := await find_page(visit, parts)) is not None:
                return response
        match parts:
            case []:
                return await self._overview(visit)
            case ["access"]:
                return _tell_worker(visit.preview)
            case ["live"] if has_ended(visit.preview) and (page := page_for(visit.preview)):
                return await self.notices.respond(visit, page)
            case ["live"]:
                return pages.redirect(onward_path(visit))
        return pages.respond(request, pages.NOT_OURS)

    async def _overview(self, visit: Visit) -> web.Response:
        request, preview = visit.request, visit.preview
        visitor, release = await self.guard.visitor(visit), preview.status.release
        invited = isinstance(visitor, ShareLinkHolder) and await visitor.may_open(preview)
        shows_source = invited or await self.notices.may_see_source(visitor, preview)
        came_from = _page_before(visit)
        path, added = onward_path(visit, came_from), dict(_WITHOUT_FEATURES)
        for values in self.hooks.overview:
            added |= await values(visit, path)
        has_inbox = visit.release and visit.release.project.captures_mail
        return pages.render(
            "reviewer.html",
            200,
            preview=preview,
            release=release,
            shows_source=shows_source,
            trouble=page_for(preview),
            failed=self.store.deploys.count(
                owner_id=preview.id, sha=preview.spec.sha, status="failed"
            ),
            path=path,
            knows_path=bool(came_from or "next" in request.query),
            onward=urlencode({"next": path}),
            inbox=has_inbox and visit.origin_of(f"{preview.name}{SEPARATOR}{MAIL}"),
            pull_request=await self.notices.pull_request_url(visitor, preview),
            login=self.guard.login_url(visit, f"{PREFIX}/?{urlencode({'next': path})}"),
            **added,
        )


def _tell_worker(preview: Preview) -> web.Response:
    """Tell a service worker whether the preview could still answer a page that it has cached."""
    return web.Response(status=410 if has_ended(preview) else 204, headers=pages.UNSHARED)


def _page_before(visit: Visit) -> str:
    """Return the app's path on this host that the Referer names, or ""."""
    referer, origin = visit.request.headers.get("Referer", ""), visit.origin_of(visit.address.label)
    path = referer.removeprefix(origin) if referer.startswith(f"{origin}/") else ""
    return "" if path.startswith(PREFIX) else path
