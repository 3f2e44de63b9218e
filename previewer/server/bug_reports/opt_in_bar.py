"""The bar with a link to the form, on the live pages of a visitor who has asked for it."""

from aiohttp import web

from previewer.common.proxy.editing import Editor
from previewer.server.gateway import pages
from previewer.server.gateway.bar import BAR_COOKIE, Bar, has_asked_for_bar
from previewer.server.gateway.cookies import cookie_header
from previewer.server.gateway.onward import onward_path
from previewer.server.gateway.sources import is_for_tab
from previewer.server.gateway.visit import Visit

_SECONDS = 30 * 24 * 3600


def add_bar(visit: Visit) -> Editor | None:
    if visit.view or not (
        has_asked_for_bar(visit.request) and visit.release and is_for_tab(visit.request)
    ):
        return None
    return Bar(visit.request, "bug_reports/bar.html", sha=visit.release.sha)


async def switch_bar(visit: Visit, parts: list[str]) -> web.Response | None:
    """Answer /.previewer/bar, which adds the bar, and /.previewer/bar/off."""
    if visit.view or parts not in (["bar"], ["bar", "off"]):
        return None
    seconds = _SECONDS if parts == ["bar"] else 0
    response = pages.render("bug_reports/switch_bar.html", onward=onward_path(visit))
    cookie = cookie_header(BAR_COOKIE, "1", visit.address.origin, max_age=seconds)
    response.headers.update({"Set-Cookie": cookie, "Clear-Site-Data": '"cache"'})
    return response
