"""Which headers pass between a client and a guest, and how they change on the way."""

import re
from ipaddress import ip_address
from itertools import filterfalse

from multidict import MultiMapping

from previewer.common.names import COOKIE_PREFIX
from previewer.common.protocol import Route, Site
from previewer.common.proxy.routes import Address, origin_of

Headers = list[tuple[str, str]]

NO_INDEX = ("X-Robots-Tag", "noindex, nofollow")
TOKEN_HEADER = "X-Previewer-Token"
WEBSOCKET = [("Connection", "Upgrade"), ("Upgrade", "websocket")]

_HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
# nginx, as the TLS terminator, would serve whichever of its own locations X-Accel-Redirect names.
_NOT_FROM_GUESTS = _HOP_BY_HOP | {"alt-svc", "x-accel-redirect", "x-robots-tag"}
# WSGI and CGI servers read an underscore as a hyphen.
_FORWARDING = re.compile(r"forwarded$|x[-_]forwarded([-_]|$)|x[-_]real[-_]ip$")
_OUR_COOKIE = re.compile(rf"\s*(__Host-)?{COOKIE_PREFIX}")
# What an app calls itself when it does not know its public name.
_LOCAL_ORIGIN = re.compile(
    r"(?:https?:)?//(?:localhost|127\.0\.0\.1|\[::1\]|(?P<any>0\.0\.0\.0|\[::\]))"
    r"(?::(?P<port>\d{1,5}))?(?=[/?#]|\Z)",
    re.ASCII | re.IGNORECASE,
)
_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_LINE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f]*")


def to_guest(headers: MultiMapping[str], address: Address, route: Route, peer: str) -> Headers:
    """Return a request's headers for the app, with X-Forwarded-* and without our credentials."""
    dropped = _HOP_BY_HOP | _named_by_connection(headers)
    seen = address.as_seen_with(route.host_header) if route.host_header else address
    result = [("Host", seen.host)]
    for name, value in headers.items():
        key = name.lower()
        if key in ("host", TOKEN_HEADER.lower()) or key in dropped or _FORWARDING.match(key):
            continue
        if key == "cookie" and COOKIE_PREFIX in value:
            value = ";".join(filterfalse(is_our_cookie, value.split(";"))).lstrip()
            if not value:
                continue
        if route.host_header and key in ("origin", "referer"):
            value = _move(value, address.origin, seen.origin)
        result.append((name, value))
    # A peer on loopback is the TLS terminator, which alone knows who the client is.
    earlier: list[str] = headers.getall("X-Forwarded-For", [])
    chain = [*earlier, peer] if earlier and ip_address(peer).is_loopback else [peer]
    return [
        *result,
        ("X-Forwarded-For", ", ".join(chain)),
        ("X-Forwarded-Host", seen.host),
        ("X-Forwarded-Proto", seen.scheme),
        ("X-Forwarded-Port", seen.port),
    ]


def to_client(headers: MultiMapping[str], address: Address, site: Site, route: Route) -> Headers:
    """Return a response's headers for the client, with cookies confined and redirects public."""
    dropped = _NOT_FROM_GUESTS | _named_by_connection(headers)
    result = []
    for name, value in headers.items():
        key = name.lower()
        if key in dropped or (key == "set-cookie" and is_our_cookie(value)):
            continue
        if key == "set-cookie":
            value = _confine_cookie(value, address)
        elif key == "location":
            value = _make_public(value, address, site, route)
        result.append((name, value))
    return [*result, NO_INDEX]


def is_our_cookie(cookie: str) -> bool:
    return _OUR_COOKIE.match(cookie) is not None


def values_of(fields: Headers, name: str) -> list[str]:
    return [value for key, value in fields if key.lower() == name]


def without(fields: Headers, *names: str) -> Headers:
    return [(key, value) for key, value in fields if key.lower() not in names]


def is_well_formed(reason: str, headers: MultiMapping[str]) -> bool:
    """Whether every client would read this response's head the same way.

    aiohttp parses responses leniently, so an ambiguous one must not be passed on.
    """
    codings: list[str] = headers.getall("Transfer-Encoding", [])
    lengths: list[str] = headers.getall("Content-Length", [])
    return (
        [coding.lower() for coding in codings] in ([], ["chunked"])
        and len(codings) + len(lengths) <= 1
        and all(length.isdecimal() for length in lengths)
        and all(map(_NAME.fullmatch, headers))
        and _LINE.fullmatch(reason + "".join(headers.values())) is not None
    )


def encode_head(first_line: str, headers: Headers) -> bytes:
    # aiohttp's own writer leaves out bytes that are not UTF-8. That would damage a Latin-1 file
    # name, and turn a cookie's harmless `Dom\xffain` into a `Domain` after it was checked.
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers])
    return f"{first_line}\r\n{lines}\r\n".encode("utf-8", "surrogateescape")


def _named_by_connection(headers: MultiMapping[str]) -> set[str]:
    values: list[str] = headers.getall("Connection", [])
    # Without its length, a body would be read as the next message.
    return {name.strip() for name in ",".join(values).lower().split(",")} - {"content-length"}


def _move(url: str, old_origin: str, new_origin: str) -> str:
    origin, rest = url[: len(old_origin)], url[len(old_origin) :]
    if origin.lower() == old_origin.lower() and rest[:1] in ("", "/", "?", "#"):
        return new_origin + rest
    return url


def _make_public(url: str, address: Address, site: Site, route: Route) -> str:
    """Return a redirect's URL with the app's local origin replaced by its public one.

    A port that the project does not declare is left alone: it may be on the visitor's side.
    """
    if route.host_header:
        for host in (route.host_header, f"{route.host_header}:{route.port}"):
            for scheme in ("http://", "https://", "//"):
                url = _move(url, scheme + host, address.origin)
    if not (local := _LOCAL_ORIGIN.match(url)):
        return url
    port = int(local["port"] or route.port)
    found = (each for each in (route, *site.routes) if each.port == port)
    if (target := next(found, route if local["any"] else None)) is None:
        return url
    origin = address.origin if target.label == route.label else origin_of(site, target.label)
    return origin + url[local.end() :]


def _confine_cookie(cookie: str, address: Address) -> str:
    """Return the cookie without any Domain outside the preview's own host name.

    The cookie then reaches neither another preview nor the server.
    """
    pair, *attributes = cookie.split(";")
    kept, own = [pair], f".{address.own_label}.{address.domain}"
    for attribute in attributes:
        name, _, value = attribute.lower().partition("=")
        if name.strip() != "domain" or ("." + value.strip(" \t")).endswith(own):
            kept.append(attribute)
    return ";".join(kept)
