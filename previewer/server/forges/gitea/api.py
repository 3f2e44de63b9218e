"""Requests to Gitea's REST API, and what each kind of answer means."""

import base64
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from http.cookiejar import DefaultCookiePolicy
from typing import Any, Self, TypeVar

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from previewer.common.errors import Invalid, NotFound, PreviewerError, Unauthorized, Unavailable

T = TypeVar("T")

SCOPES = ("write:repository", "write:issue", "read:organization", "read:user")
TIMEOUT_SECONDS = 15
# Gitea's own default limit. A lower one only makes more pages.
PAGE_SIZE = 50
MAX_PAGES = 200
_RETRY_HINT = "If this lasts, check gitea.url, and that Gitea is running."


class TooManyPages(Unavailable):
    pass


class _Problem(BaseModel):
    message: str


def _client() -> httpx.Client:
    client = httpx.Client(
        headers={"User-Agent": "previewer", "Accept": "application/json"},
        timeout=TIMEOUT_SECONDS,
        verify=ssl.create_default_context(),
        max_redirects=3,
    )
    # Every account shares this client, so one's session cookie must not go with another's request.
    client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=()))
    return client


@dataclass(frozen=True)
class Api:
    """One account's requests, or with no authorization a stranger's. None is retried."""

    url: str
    authorization: str | None = field(default=None, repr=False)
    _http: httpx.Client = field(default_factory=_client, repr=False)

    def with_token(self, token: str) -> Self:
        return replace(self, authorization=f"Bearer {token}")

    def with_password(self, login: str, password: str) -> Self:
        pair = base64.b64encode(f"{login}:{password}".encode()).decode()
        return replace(self, authorization=f"Basic {pair}")

    def get(self, path: str, shape: type[T], **query: str | int) -> T:
        return _parse(self._send("GET", path, query), shape)

    def write(self, method: str, path: str, shape: type[T], body: object = None) -> T:
        return _parse(self._send(method, path, {}, body), shape)

    def exists(self, path: str) -> bool:
        try:
            self._send("GET", path, {})
        except NotFound:
            return False
        return True

    def all_pages(self, path: str, shape: type[list[T]], **query: str | int) -> list[T]:
        items: list[T] = []
        for page in range(1, MAX_PAGES + 1):
            response = self._send("GET", path, {**query, "limit": PAGE_SIZE, "page": page})
            items += _parse(response, shape)
            if "next" not in response.links:
                return items
        raise TooManyPages(
            f"Gitea's answer to GET {path} has over {MAX_PAGES} pages.",
            "Close or delete what is no longer needed there.",
        )

    def is_public(self, path: str) -> bool:
        """Whether a request with no login is answered. A proxy may refuse it in Gitea's place."""
        response = replace(self, authorization=None)._exchange("GET", path, {"limit": 1})
        if response.is_server_error or response.status_code in (408, 429):
            raise _failure(response)
        return response.is_success and "json" in response.headers.get("Content-Type", "")

    def _send(
        self, method: str, path: str, query: Mapping[str, str | int], body: object = None
    ) -> httpx.Response:
        # Gitea redirects a former name with 301, and a write that followed would become a read.
        response = self._exchange(method, path, query, body, follow=method == "GET")
        if not response.is_success:
            raise _failure(response)
        return response

    def _exchange(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int],
        body: object = None,
        *,
        follow: bool = False,
    ) -> httpx.Response:
        headers = {"Authorization": self.authorization} if self.authorization else {}
        url = f"{self.url}/api/v1{path}"
        try:
            return self._http.request(
                method, url, params=query, json=body, headers=headers, follow_redirects=follow
            )
        # The last two are for a redirect to an address that is none.
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            message = f"Gitea did not answer {method} {path} ({type(error).__name__})."
            raise Unavailable(message, _RETRY_HINT) from error


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _parse(response: httpx.Response, shape: type[T]) -> T:
    try:
        answer: T = _adapter(shape).validate_json(response.content or b"null")  # type: ignore[arg-type]
    except ValidationError:
        # The error is not chained, since it quotes the body, which may hold a token.
        message = f"Gitea's answer to {_asked(response)} is malformed."
        raise Unavailable(message, _RETRY_HINT) from None
    return answer


def _asked(response: httpx.Response) -> str:
    return f"{response.request.method} {response.request.url.path}"


def _failure(response: httpx.Response) -> PreviewerError:
    status, reason = response.status_code, None
    with suppress(ValidationError):
        reason = _Problem.model_validate_json(response.content).message[:300]
    message = f"Gitea answered {_asked(response)} with {status}"
    message += f" ({reason})." if reason else "."
    # Without Gitea's JSON it may be a proxy's page, whose 404 says nothing of the resource.
    match None if reason is None else status:
        case 401:
            return Unauthorized(message, "Check gitea.token.")
        case 403 if "scope" in (reason or ""):
            return Unauthorized(message, f"The token needs the scopes {', '.join(SCOPES)}.")
        case 403:
            return Unauthorized(message, "Make the token's account an admin of the repository.")
        case 423:
            return Unauthorized(message, "Nothing can be written to an archived repository.")
        case 404:
            return NotFound(message, "If it exists, give the token's account access to it.")
        case 400 | 405 | 409 | 422:
            return Invalid(message)
    return Unavailable(message, _RETRY_HINT)
