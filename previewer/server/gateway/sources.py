"""What a browser says of the page that started a request, and of what the request is for."""

import re
from collections.abc import Callable

from aiohttp import web

from previewer.common.proxy.routes import Address, Hosts
from previewer.server.gateway import pages

_SPECULATION = ("Sec-Purpose", "X-Sec-Purpose", "Purpose", "Service-Worker-Navigation-Preload")


def source_of(request: web.BaseRequest, hosts: Hosts) -> Address | None:
    """Return the address of the page that started the request, if that is on one of the hosts."""
    url = request.headers.get("Origin") or request.headers.get("Referer", "")
    found = re.match(r"(https?)://([^/]*)", url)
    address = hosts.find(found[2]) if found else None
    return address if found and address and address.scheme == found[1] else None


def is_from_own_page(request: web.BaseRequest, is_own_source: Callable[[], bool]) -> bool:
    """Whether the request is a navigation, comes from no page, or comes from an own page.

    Sibling hosts are same-site, so a browser sends cookies for their pages too.
    """
    headers = request.headers
    if headers.get("Sec-Fetch-Site") in ("same-origin", "none") or is_top_level(request):
        return True
    has_source = "Origin" in headers or "Referer" in headers
    return is_own_source() if has_source else "Sec-Fetch-Site" not in headers


def is_top_level(request: web.BaseRequest) -> bool:
    return pages.is_navigation(request) and is_for_tab(request) and "Origin" not in request.headers


def is_for_tab(request: web.BaseRequest) -> bool:
    """Whether the answer is to be a tab's page. Without HTTPS, only Accept can tell."""
    guess = "document" if "text/html" in request.headers.get("Accept", "").lower() else ""
    return request.headers.get("Sec-Fetch-Dest", guess) == "document" or is_page_of_worker(request)


def is_page_of_worker(request: web.BaseRequest) -> bool:
    """Whether a service worker passes a navigation on. No script can set these headers."""
    headers = request.headers
    return (headers.get("Sec-Fetch-Mode"), headers.get("Sec-Fetch-Dest")) == ("navigate", "empty")


def is_speculative(request: web.BaseRequest) -> bool:
    """Whether a browser asks ahead of time, for an answer that it may never use."""
    return any(each in request.headers for each in _SPECULATION)


def is_preflight(request: web.BaseRequest) -> bool:
    asks = all(each in request.headers for each in ("Origin", "Access-Control-Request-Method"))
    return request.method == "OPTIONS" and asks


def allow_preflight(request: web.BaseRequest) -> web.Response:
    """Answer a CORS preflight in the app's place.

    A preflight carries no credentials, so passing it on would let anyone wake the preview.
    """
    headers = {
        "Access-Control-Allow-Origin": request.headers["Origin"],
        "Access-Control-Allow-Credentials": "true",
        "Access-Control-Allow-Methods": request.headers["Access-Control-Request-Method"],
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", ""),
    }
    return web.Response(status=204, headers=headers | pages.UNSHARED)
