"""Going on to `next` after a login that the browser finishes at one of the app's own paths.

The browser follows that path itself, with any redirects and scripts. A short-lived cookie then has
the gateway replace the page on which it lands.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from html import escape

from previewer.common.names import COOKIE_PREFIX
from previewer.common.proxy.editing import Answer, Body, Editor, read_head
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.headers import values_of
from previewer.server.gateway import pages
from previewer.server.gateway.cookies import cookie_header, cookie_in, has_cookie
from previewer.server.gateway.hooks import Replaced
from previewer.server.gateway.onward import own_path
from previewer.server.gateway.visit import Visit

_COOKIE = f"{COOKIE_PREFIX}after-login"
_SECONDS = 20
_LONGEST_PAGE = 256 * 1024
_FORM_OR_SCRIPT = re.compile(rb"<form|<script(?! data-previewer)", re.IGNORECASE)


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
        self._is_there = target_of(visit.request) == onward

    def response(self, answer: Answer) -> None:
        done = cookie_header(_COOKIE, "", self._origin, max_age=0)
        if answer.status // 100 == 3:
            return
        if answer.status >= 400 or self._is_there:
            answer.fields.append(("Set-Cookie", done))
        elif self._is_link and answer.header("content-type").startswith("text/html"):
            if answer.decode():
                answer.filters.append(self._refresh_if_finished)
        else:
            # aiohttp drops bytes that are not text, which would change a cookie that was checked.
            cookies = filter(str.isprintable, values_of(answer.fields, "set-cookie"))
            response = pages.redirect(self._onward)
            response.headers.extend(("Set-Cookie", each) for each in (*cookies, done))
            raise Replaced(response)

    async def _refresh_if_finished(self, body: Body) -> Body:
        """Lead on from the link's own page, unless a form or a script there has yet to log in."""
        page = await read_head(body, _LONGEST_PAGE)
        yield page
        async for chunk in body:
            yield chunk
        if len(page) < _LONGEST_PAGE and not _FORM_OR_SCRIPT.search(page):
            yield f'<meta http-equiv="refresh" content="0; url={escape(self._onward)}">'.encode()


def go_on_after_login(visit: Visit) -> Editor | None:
    request = visit.request
    if has_cookie(request, _COOKIE) and pages.is_navigation(request):
        with suppress(ValueError):
            link, onward = urlsafe_b64decode(cookie_in(request, _COOKIE) + "==").decode().split(" ")
            return _GoingOn(visit, link, own_path(onward) or "/")
    return None
