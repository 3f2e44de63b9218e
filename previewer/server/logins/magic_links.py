"""Going on to `next` after a login that the browser finishes at one of the app's own paths.

The browser follows that path itself, with any redirects and scripts. A short-lived cookie then has
the gateway replace the page on which it lands.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress

from previewer.common.names import COOKIE_PREFIX
from previewer.common.proxy.editing import Answer, Editor
from previewer.common.proxy.headers import values_of
from previewer.server.gateway import pages
from previewer.server.gateway.cookies import cookie_header, cookie_in, has_cookie
from previewer.server.gateway.hooks import Replaced
from previewer.server.gateway.onward import own_path
from previewer.server.gateway.visit import Visit

_COOKIE = f"{COOKIE_PREFIX}after-login"
_SECONDS = 20


def onward_cookie(origin: str, link: str, onward: str) -> str:
    """Return the Set-Cookie value that leads on from a login's link."""
    both = f"{link.partition('?')[0].partition('#')[0][:200]} {onward}"
    value = urlsafe_b64encode(both.encode()).decode().rstrip("=")
    return cookie_header(_COOKIE, value, origin, max_age=_SECONDS)


class _GoingOn(Editor):
    passes_interim_responses = False

    def __init__(self, visit: Visit, link: str, onward: str) -> None:
        self._origin = visit.origin_of(visit.address.label)
        self._is_link = visit.request.rel_url.raw_path[:200] == link
        self._onward = onward

    def response(self, answer: Answer) -> None:
        cookies = values_of(answer.fields, "set-cookie")
        # A page at the link that sets no cookie has yet to log in, by its script.
        if answer.status // 100 == 3 or (answer.status == 200 and self._is_link and not cookies):
            return
        done = cookie_header(_COOKIE, "", self._origin, max_age=0)
        if answer.status >= 400:
            answer.fields.append(("Set-Cookie", done))
            return
        response = pages.redirect(self._onward)
        response.headers.extend(("Set-Cookie", each) for each in (*cookies, done))
        raise Replaced(response)


def go_on_after_login(visit: Visit) -> Editor | None:
    request = visit.request
    if has_cookie(request, _COOKIE) and pages.is_navigation(request):
        with suppress(ValueError):
            link, onward = urlsafe_b64decode(cookie_in(request, _COOKIE) + "==").decode().split(" ")
            return _GoingOn(visit, link, own_path(onward) or "/")
    return None
