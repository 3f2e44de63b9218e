"""Requests to a preview's app, as a visitor's or a login's, each with cookies that last."""

import json
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx

from previewer.cli.client import Client, resolvable
from previewer.cli.mcp.calls import check_cancelled
from previewer.cli.mcp.output import PAGE
from previewer.common.errors import Invalid, PreviewerError, Unavailable
from previewer.common.terminal import plain

# How long to wait for a page that keeps coming.
PAGE_SECONDS = 20
# A login leads past each of the app's hosts, and then through the app's own redirects.
MAX_REDIRECTS = 30
_SHOWN = ("content-type", "location", "set-cookie", "www-authenticate", "allow")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str | None = None


@dataclass
class _Session:
    cookies: httpx.Cookies = field(default_factory=httpx.Cookies)
    # What the login would put into a browser's localStorage.
    storage: dict[str, str] = field(default_factory=dict)


class Visits:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._sessions: dict[tuple[str, str | None], _Session] = {}

    def once(self, preview: str, request: Request) -> str:
        """Send a request with no cookies, and describe the answer."""
        return self._describe(self._site(preview, request)[0], request, _Session())

    def in_session(self, preview: str, request: Request, login: str | None, *, anew: bool) -> str:
        """Send a request with the cookies of earlier ones, and log in first if it is the first."""
        site, hosts = self._site(preview, request)
        if anew or (session := self._sessions.get((site.host, login))) is None:
            session = self._log_in(site, hosts, login) if login else _Session()
            self._sessions[site.host, login] = session
        stored = f"localStorage: {json.dumps(session.storage)}\n" if session.storage else ""
        return stored + self._describe(site, request, session)

    def _site(self, preview: str, request: Request) -> tuple[httpx.URL, set[bytes]]:
        """Return the preview's URL, and all of its hosts."""
        if not request.path.startswith("/"):
            raise Invalid("A path begins with a slash.", "This tool reaches only the preview.")
        found = self._client.preview(preview)
        urls = [httpx.URL(each) for each in (found["url"], *found["urls"].values())]
        return urls[0], {each.netloc for each in urls}

    def _log_in(self, site: httpx.URL, hosts: set[bytes], login: str) -> _Session:
        session, url = _Session(), site.join(f"/.previewer/as/{quote(login, safe='')}")
        for _ in range(MAX_REDIRECTS):
            is_ours = url.path.startswith("/.previewer/")
            headers = {"Accept": "application/json" if is_ours else "*/*"}
            response, body, _ = self._send(url, Request("GET", "", headers), session)
            onward = response.headers.get("location")
            if response.is_error and is_ours:
                raise PreviewerError(f"The login failed. {_text(body)[:2000]}")
            if response.is_error:
                raise PreviewerError(f"The login failed. Its path answered {response.status_code}.")
            if is_ours and not onward:
                with suppress(ValueError, KeyError, TypeError):
                    handed = json.loads(body)
                    session.storage |= handed["storage"]
                    onward = handed["onward"]
            # The token goes with each request, and so must go to no other host.
            if not onward or (url := url.join(onward)).netloc not in hosts:
                return session
            # Nor over plain HTTP, to which an app behind a proxy may redirect.
            url = url.copy_with(scheme=site.scheme)
        raise PreviewerError(f"The login led through more than {MAX_REDIRECTS} redirects.")

    def _describe(self, site: httpx.URL, request: Request, session: _Session) -> str:
        response, body, whole = self._send(f"{site}{request.path}", request, session)
        shown = (f"{k}: {v}" for k, v in response.headers.multi_items() if k in _SHOWN)
        cut = "" if whole else f"\n[cut after {len(body):,} bytes]"
        return "\n".join([f"HTTP {response.status_code}", *shown, "", _text(body) + cut])

    def _send(
        self, url: httpx.URL | str, request: Request, session: _Session
    ) -> tuple[httpx.Response, bytes, bool]:
        """Return the response, the beginning of its body, and whether that is all of it."""
        check_cancelled()
        try:
            built = self._build(httpx.URL(url), request, session)
            public, built.url = built.url, resolvable(built.url)
            with httpx.Client(timeout=120, verify=ssl.create_default_context()) as http:
                response = http.send(built, stream=True)
                built.url = public
                session.cookies.extract_cookies(response)
                return response, *_beginning(response)
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError) as error:
            raise Invalid(f"That request cannot be sent: {error}.") from error
        except httpx.HTTPError as error:
            raise Unavailable(f"The preview does not answer: {error}.", "See `show`.") from error

    def _build(self, url: httpx.URL, request: Request, session: _Session) -> httpx.Request:
        host, headers = url.netloc.decode(), httpx.Headers({"Accept": "*/*"})
        if request.method not in ("GET", "HEAD"):
            # Frameworks refuse a write that lacks what a browser would send.
            headers["Origin"] = f"{url.scheme}://{host}"
        headers.update(request.headers)
        headers.update({"Host": host, "X-Previewer-Token": self._client.token})
        timeout = {"timeout": httpx.Timeout(120).as_dict()}
        return httpx.Request(
            request.method,
            url,
            headers=headers,
            cookies=session.cookies,
            content=request.body,
            extensions=timeout,
        )


def _beginning(response: httpx.Response) -> tuple[bytes, bool]:
    body, deadline = b"", time.monotonic() + PAGE_SECONDS
    with suppress(httpx.ReadTimeout):
        for piece in response.iter_bytes():
            check_cancelled()
            if len(body := body + piece) > PAGE or time.monotonic() > deadline:
                return body[:PAGE], False
        return body, True
    return body, False


def _text(body: bytes) -> str:
    return plain(body.decode(errors="replace"))
