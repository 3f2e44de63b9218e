"""Capturing a reviewer's screen at /.previewer/report, since only the app's host can read it.

The form itself is on the dashboard's host, where the app's scripts cannot send it.
"""

import itertools
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web
from pydantic import Field, Json

from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.server import policy
from previewer.server.auth.reviewers import is_reviewer
from previewer.server.bug_reports.screen import MAX_BYTES, Screen, Screens
from previewer.server.gateway import pages
from previewer.server.gateway.bar import has_asked_for_bar
from previewer.server.gateway.cookies import app_cookies_in
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.onward import onward_path, way_back
from previewer.server.gateway.pages import Page
from previewer.server.gateway.visit import Visit
from previewer.server.model import AppCookie, AppSession
from previewer.server.store import Store
from previewer.server.web import inputs

PATH = "/.previewer/report"
# A browser sends a cookie only below its path, so this is asked for below several.
PROBE = "/.previewer/cookies"
_DEEPEST_FOLDER = 4
_MOST_COOKIES = 200
# The page sends no more of the browser's storage than this, with the smallest entries first.
STORAGE_BYTES = 64 * 1024

NOT_A_REVIEWER = Page(
    403,
    "quiet",
    "Reporting a bug needs a login",
    "Log in with an account that can read the repository, or ask for a share link.",
)
NOT_CAPTURED = Page(400, "warn", "Your page could not be captured", "Go back, and try again.")


class Captured(inputs.Input):
    screen: str
    window: str | None = Field(default=None, pattern=r"^[0-9]{1,5}x[0-9]{1,5}$")
    local: Json[dict[str, str]] = Field(default={})
    session: Json[dict[str, str]] = Field(default={})
    partial: bool = False


@dataclass(frozen=True, kw_only=True)
class Capture:
    settings: Settings
    store: Store
    guard: Guard
    screens: Screens

    async def overview(self, visit: Visit, path: str) -> dict[str, object]:
        if visit.view or not visit.release:
            return {}
        link = f"{PATH}?{urlencode({'next': path})}"
        return {"report": link, "has_bar": has_asked_for_bar(visit.request)}

    async def find(self, visit: Visit, parts: list[str]) -> web.Response | None:
        if visit.view:
            return None
        if parts == ["cookies"]:
            return self._probe(visit)
        return await self._begin(visit) if parts == ["report"] else None

    async def intercept(self, visit: Visit) -> web.Response | Visit:
        return self._probe(visit) if f"{PROBE}?" in visit.request.raw_path else visit

    async def finish(self, visit: Visit) -> web.Response:
        """Take what the page's script has read, and lead on to the form."""
        request, address, preview, *_ = visit
        try:
            sent = await inputs.form(request, Captured)
        except (PreviewerError, web.HTTPRequestEntityTooLarge):
            return pages.respond(request, NOT_CAPTURED, links=way_back(visit))
        if (screen := self.screens.find(sent.screen, preview)) is None:
            return pages.respond(request, NOT_CAPTURED, links=way_back(visit))
        screen.window, screen.is_partial = sent.window, screen.is_partial or sent.partial
        _add_to_session(screen, local_storage=sent.local, session_storage=sent.session)
        query = urlencode({"screen": sent.screen, "label": address.label, "path": screen.path})
        return pages.redirect(f"{self.settings.url}/report/{preview.name}?{query}")

    async def _begin(self, visit: Visit) -> web.Response:
        request, address, preview, *_ = visit
        visitor = await self.guard.visitor(visit)
        if not await is_reviewer(self.settings, self.store, visitor, preview):
            return self.guard.ask_for_login(visit, visitor, NOT_A_REVIEWER)
        # The bar knows the commit of its page, which a push may have replaced since.
        seen = request.query.get("sha", "")
        is_known = self.store.deploys.count(owner_id=preview.id, sha=seen, status="succeeded")
        screen = Screen(
            preview_id=preview.id,
            label=address.label,
            path=onward_path(visit),
            sha=seen if is_known else visit.release.sha if visit.release else None,
            session=AppSession(label=address.label),
        )
        _add_cookies(screen, visit, "/")
        key = self.screens.add(screen)
        probes = [f"{each}{PROBE}?screen={key}" for each in _cookie_scopes(visit, screen.path)]
        return pages.render(
            "bug_reports/capture.html", screen=key, probes=probes, storage_bytes=STORAGE_BYTES
        )

    def _probe(self, visit: Visit) -> web.Response:
        request = visit.request
        if screen := self.screens.find(request.query.get("screen", ""), visit.preview):
            _add_cookies(screen, visit, request.rel_url.raw_path.removesuffix(PROBE) or "/")
        return web.Response(status=204, headers=pages.UNSHARED)


def _cookie_scopes(visit: Visit, path: str) -> list[str]:
    """Return the URLs below which the app may keep cookies: its hosts, and the page's folders."""
    preview, here = visit.preview, visit.address.label
    others = [e for e in preview.labels if e != here and not policy.is_guarded_inbox(preview, e)]
    segments = path.partition("?")[0].partition("#")[0].split("/")[1 : _DEEPEST_FOLDER + 1]
    folders = [*itertools.accumulate(f"/{each}" for each in segments if each)]
    processes = visit.release.project.processes.values() if visit.release else ()
    folders += [each.path for each in processes if each.path]
    # The root is asked again, since a navigation from the login's site has had no Strict cookies.
    return [*map(visit.origin_of, others), "", *dict.fromkeys(folders)]


def _add_cookies(screen: Screen, visit: Visit, path: str) -> None:
    """Add the request's cookies. One that was seen below several paths has the shortest."""
    assert screen.session
    label, held = visit.address.label, app_cookies_in(visit.request)
    # Such a path would add an attribute to the cookie, and so many cookies are no browser's.
    if ";" in path or len(held) + len(screen.session.cookies) > _MOST_COOKIES:
        screen.is_partial = True
        return
    new = [AppCookie(label=label, name=name, value=held[name], path=path) for name in held]
    kept: list[AppCookie] = []
    for cookie in sorted([*screen.session.cookies, *new], key=lambda each: len(each.path)):
        if not any(_covers(each, cookie) for each in kept):
            kept.append(cookie)
    _add_to_session(screen, cookies=tuple(kept))


def _covers(wider: AppCookie, other: AppCookie) -> bool:
    is_same = (wider.label, wider.name, wider.value) == (other.label, other.name, other.value)
    return is_same and f"{other.path}/".startswith(f"{wider.path.rstrip('/')}/")


def _add_to_session(screen: Screen, **parts: object) -> None:
    assert screen.session
    session = screen.session.model_copy(update=parts)
    if len(session.model_dump_json().encode()) <= MAX_BYTES:
        screen.session = session
    else:
        screen.is_partial = True
