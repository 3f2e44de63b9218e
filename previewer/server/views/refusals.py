"""The pages that say why a view does not answer."""

import re
from dataclasses import replace
from urllib.parse import urlencode

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.errors import NoRoom, PreviewerError
from previewer.common.proxy.exchange import target_of
from previewer.server.gateway import pages
from previewer.server.gateway.pages import Page
from previewer.server.gateway.visit import Visit
from previewer.server.model import Preview
from previewer.server.views.catalog import TooManyViews
from previewer.server.views.leased import LeasedView
from previewer.server.views.leases import NoName

VIEW_HEADER = "X-Previewer-View"

NO_CHECKPOINT = Page(
    404, "quiet", "This preview has no such checkpoint", "It may have been removed since."
)
NO_BASE = Page(
    404,
    "quiet",
    "The default branch has not been built",
    "That takes a previewer.toml on that branch, and a build of it that has succeeded.",
)
NOT_YOUR_CHECKPOINT = Page(
    403,
    "quiet",
    "A checkpoint needs write permission",
    "It may hold data that was since removed. Ask for a link from previewer checkpoint link.",
)
VIEW_ENDED = Page(
    410,
    "quiet",
    "This view has ended",
    "What it showed was removed, or the login or link with which you entered it has ended.",
)
VIEW_STARTING = Page(
    503,
    "busy",
    "This view is starting",
    "The first view of the default branch is a deploy, and waits its turn like any other.",
    transient=True,
)
VIEW_CROWDED = Page(
    503, "busy", "There is no room for this view", "It starts as soon as there is.", transient=True
)
VIEW_FAILED = Page(
    503, "bad", "This view could not start", "The preview itself is not affected. Try again later."
)
NO_NAME = Page(
    503,
    "warn",
    "No host name is free for this view",
    "Each of its hosts needs a certificate, and views get only a few in a week. Another view's end "
    "may free a name. To lift the limit, ask the operator for a wildcard certificate.",
)
NO_VIEW = Page(
    410,
    "quiet",
    "There is no view here",
    "It may have ended. Follow the link that led to it again.",
)
NOT_YOUR_VIEW = Page(
    401,
    "quiet",
    "This address is that of one visitor's view",
    "Follow the link that led to the view, and keep its cookies, to get a view of your own.",
)
CHANGES_GONE = Page(
    410,
    "quiet",
    "This view has ended, and any changes in it were thrown away",
    "That happens when you leave it, after half an hour without use, or when the server needs its "
    "room or restarts.",
)
MOVED_ON = Page(410, "quiet", "This view has ended", "Reload the page to go on in a new one.")
REPLACED = Page(
    410,
    "quiet",
    "The view in this tab has ended",
    "Its address has gone to a view that you opened later. Follow its link to enter it again.",
)
FOREIGN = Page(403, "quiet", "Another site sent this request", "A view answers only its own pages.")
STRAY = Page(
    403,
    "warn",
    "A view cannot reach the preview itself",
    "The app made the preview's address in a way that previewer could not translate.",
)
NOT_FOR_CRAWLERS = Page(
    503, "quiet", "This view is not running", "It starts when a person opens it."
)


def for_failure(error: PreviewerError, failure: PreviewerError | None) -> Page:
    """Return the page for a request's error, given the view's own failure if it has had one."""
    if isinstance(error, NoName):
        return NO_NAME
    if isinstance(failure or error, NoRoom | TooManyViews):
        return VIEW_CROWDED
    return VIEW_FAILED if failure else VIEW_STARTING


def respond_outside(
    settings: Settings, request: web.BaseRequest, preview: Preview, page: Page
) -> web.Response:
    """Return a page for a visitor who is in no view, on whichever host they have asked."""
    links = {"Go to the preview": settings.preview_url(preview.name, preview.isolated)}
    if page is VIEW_CROWDED:
        links["Log in, to go ahead of other visitors"] = f"{settings.url}/open/{preview.name}"
    return pages.respond(request, page, None, links)


def respond(visit: Visit, page: Page) -> web.Response:
    """Return a page for a view's host, with the ways to go on."""
    request = visit.request
    path = target_of(request)
    if request.method != "GET":
        # After a form was sent, the links lead back to the form's own page.
        path = re.sub(r"^https?://[^/]*", "", request.headers.get("Referer", ""))
    onward = urlencode({"next": path}, errors="replace")
    links = {"Start again": f"/.previewer/again?{onward}"} if page is CHANGES_GONE else {}
    links["Leave the view"] = f"/.previewer/live?{onward}"
    # The preview's logs say nothing of a view.
    response = pages.respond(request, replace(page, logs=False), visit.preview, links)
    if isinstance(visit.view, LeasedView):
        response.headers[VIEW_HEADER] = visit.view.subject.name
    return response
