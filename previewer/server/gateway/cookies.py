"""Reading and setting cookies on a preview's hosts, where ours live among the app's."""

import re

from aiohttp import web

from previewer.common.proxy.headers import is_our_cookie
from previewer.common.proxy.routes import Address
from previewer.server.model import Preview


def cookie_in(request: web.BaseRequest, name: str) -> str:
    """Return the value of one of our cookies, or "".

    This uses no cookie parser, which may give up at one of the app's own odd cookies.
    """
    cookies = ";".join(request.headers.getall("Cookie", []))
    found = re.search(rf"(?:^|;) *{re.escape(name)}=([\w.-]+)", cookies, re.ASCII)
    return found[1] if found else ""


def has_cookie(request: web.BaseRequest, name: str) -> bool:
    """Whether the request has one of our cookies. It is quick enough to ask of every request."""
    return name in request.headers.get("Cookie", "") and bool(cookie_in(request, name))


def cookies_in(request: web.BaseRequest) -> dict[str, str]:
    """Return the request's cookies as they were sent, but for those that could not be set again."""
    cookies = ";".join(request.headers.getall("Cookie", [])).split(";")
    pairs = (each.strip().partition("=") for each in cookies if each.isprintable())
    return {name: value for name, _, value in pairs if name}


def app_cookies_in(request: web.BaseRequest) -> dict[str, str]:
    return {name: value for name, value in cookies_in(request).items() if not is_our_cookie(name)}


def cookie_header(
    name: str,
    value: str,
    origin: str,
    *,
    path: str = "/",
    max_age: int | None = None,
    domain: str | None = None,
) -> str:
    """Return the value of a Set-Cookie header for a host with this origin.

    Only our own cookies are hidden from scripts, since an app's script may need the app's. The
    value is not quoted, as a cookie library would, because the app must get it back unchanged.
    """
    parts = [f"{name}={value}", f"Path={path}", "SameSite=Lax"]
    if origin.startswith("https:") or name.lower().startswith(("__host-", "__secure-")):
        parts.append("Secure")
    if is_our_cookie(name):
        parts.append("HttpOnly")
    if max_age is not None:
        parts.append(f"Max-Age={max_age}")
    return "; ".join([*parts, f"Domain={domain}"] if domain else parts)


def tenants_domain(address: Address, preview: Preview) -> str | None:
    """Return the Domain by which this host's cookies reach its tenants, if it has any."""
    return address.hostname if preview.has_tenants and address.label == preview.name else None
