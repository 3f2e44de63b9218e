"""Requests to GitHub's REST API, and what each kind of answer means.

They go through PyGithub's requester rather than its objects, which fetch missing attributes on
their own and take an HTML page or a 307 for a success.
"""

import math
import re
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

from cachetools import LRUCache
from github import Github
from github.Requester import Requester
from pydantic import BaseModel, TypeAdapter, ValidationError

from previewer.common.errors import Invalid, NotFound, PreviewerError, Unauthorized, Unavailable
from previewer.server.forges.github.pacing import Pacing

T = TypeVar("T")

TIMEOUT_SECONDS = 15
MAX_KNOWN = 32 * 1024 * 1024  # characters
_RETRY_HINT = "If this lasts, check github.api_url and GitHub's status page."
_CREDENTIALS_HINT = "Check github.token, or github.app_id, its private key and this host's clock."


class BadCredentials(Unauthorized):
    """GitHub does not accept the token at all, as opposed to for this request."""


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    # The permission that GitHub requires, which the error names if the request is refused.
    permission: str
    query: Mapping[str, object] = field(default_factory=dict)
    body: Mapping[str, object] | None = None

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


class _Detail(BaseModel):
    field: str = ""
    code: str = ""
    message: str = ""


class _Problem(BaseModel):
    message: str
    errors: list[_Detail | str] = []

    def __str__(self) -> str:
        details = (
            e if isinstance(e, str) else e.message or f"{e.field} {e.code}" for e in self.errors
        )
        return ": ".join(filter(None, (self.message, "; ".join(details))))[:300]


_Answer = tuple[int, dict[str, str], str]


class Transport:
    def __init__(
        self, api_url: str, *, conditional: bool = False, pause_between_writes: bool = True
    ) -> None:
        """With `conditional`, a read that has not changed costs nothing of the rate limit."""
        self._api_url = api_url.rstrip("/")
        self._thread = threading.local()
        self._lock = threading.Lock()
        self._known = LRUCache[str, _Answer](
            MAX_KNOWN if conditional else 0, lambda a: len(a[2]) + 1
        )
        self._pacing = Pacing(pause_between_writes=pause_between_writes)

    def send(self, request: Request, token: str | None, shape: type[T]) -> tuple[T, bool]:
        """Send a request, with no retry. Return the answer, and whether another page follows."""
        if wait := self._pacing.rejected_for(_sender(token)):
            raise BadCredentials(
                f"GitHub keeps answering 401, and is asked again in {math.ceil(wait)} seconds.",
                _CREDENTIALS_HINT,
            )
        status, headers, text = self._read_or_write(request, token)
        if status == 307:
            # A write to a renamed repository, which had no effect. PyGithub follows only reads.
            moved = urlsplit(headers.get("location", "")).path
            path = moved.removeprefix(urlsplit(self._api_url).path)
            status, headers, text = self._exchange(request, "/" + path.lstrip("/"), token)
        if status not in (200, 201, 202):
            failure = _failure(request, status, headers, text)
            if isinstance(failure, BadCredentials):
                self._pacing.note_rejection(_sender(token))
            raise failure
        try:
            answer: T = _adapter(shape).validate_json(text)  # type: ignore[arg-type]
        except ValidationError:
            # The error is not chained, since it quotes the body, which may hold a token.
            raise Unavailable(f"GitHub's answer to {request} is malformed.", _RETRY_HINT) from None
        return answer, 'rel="next"' in headers.get("link", "")

    def _read_or_write(self, request: Request, token: str | None) -> _Answer:
        key = f"{request} {dict(request.query)}"
        with self._lock:
            known = self._known.get(key)
        answer = self._exchange(request, request.path, token, known[1]["etag"] if known else None)
        if known and answer[0] == 304:
            return known
        # The cache raises ValueError for an answer that does not fit.
        with self._lock, suppress(ValueError):
            if (request.method, answer[0]) == ("GET", 200) and "etag" in answer[1]:
                self._known[key] = answer
        return answer

    def _exchange(
        self, request: Request, path: str, token: str | None, etag: str | None = None
    ) -> _Answer:
        """Send a request in its turn, and raise Unavailable if it meets a rate limit."""
        pacing, sender, is_write = self._pacing, _sender(token), request.method != "GET"
        with pacing.turn(sender, is_write=is_write):
            status, headers, text = answer = self._request(request, path, token, etag)
            # The last request that a limit allows succeeds, and already says so.
            if reset := _until_reset(headers):
                pacing.note_primary_limit(sender, reset)
            if status < 400:
                pacing.note_success(sender, is_write=is_write)
            elif _is_rate_limit(status, headers, text):
                wait = _retry_after(headers)
                if wait or not reset:
                    wait = pacing.note_secondary_limit(wait, is_write=is_write)
                hint = "Wait for the rate limit to end."
                raise Unavailable(_describe(request, status, text), hint, max(wait, reset))
        return answer

    def _request(self, request: Request, path: str, token: str | None, etag: str | None) -> _Answer:
        headers = {"Accept": "application/vnd.github+json"}
        headers |= {"If-None-Match": etag} if etag else {}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        try:
            return self._requester().requestJson(
                request.method, path, dict(request.query), headers, request.body
            )
        # PyGithub raises RuntimeError for a redirect to another host.
        except (OSError, RuntimeError, ValueError) as error:
            raise Unavailable(
                f"GitHub did not answer {request} ({type(error).__name__}).", _RETRY_HINT
            ) from error

    def _requester(self) -> Requester:
        # A PyGithub client keeps the request in flight on itself, so threads cannot share one.
        if not hasattr(self._thread, "client"):
            self._thread.client = Github(
                base_url=self._api_url,
                user_agent="previewer",
                timeout=TIMEOUT_SECONDS,
                verify=ssl.get_default_verify_paths().cafile or True,
                retry=None,
                seconds_between_requests=None,
                seconds_between_writes=None,
            )
        client: Github = self._thread.client
        return client.requester


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _sender(token: str | None) -> str:
    """Return whose limits a request counts against. An App signs a new JWT for each request."""
    return "app" if token and token.startswith("eyJ") else token or ""


def _reason(text: str) -> str:
    try:
        return str(_Problem.model_validate_json(text))
    except ValidationError:
        return ""


def _describe(request: Request, status: int, text: str) -> str:
    reason = _reason(text)
    return f"GitHub answered {request} with {status}" + (f" ({reason})." if reason else ".")


def _is_rate_limit(status: int, headers: dict[str, str], text: str) -> bool:
    stated = _retry_after(headers) or _until_reset(headers)
    return status == 429 or (
        status == 403 and bool(stated or "rate limit" in _reason(text).lower())
    )


def _failure(request: Request, status: int, headers: dict[str, str], text: str) -> PreviewerError:
    message, reason = _describe(request, status, text), _reason(text)
    # Without GitHub's JSON it may be a proxy's page, whose 404 says nothing of the resource.
    match status if reason else None:
        case 401:
            return BadCredentials(message, _CREDENTIALS_HINT)
        case 403 if re.search(r"\blocked\b", reason):
            return Unauthorized(message, "Unlock the pull request's conversation.")
        case 403 if "archived" in reason.lower():
            return Unauthorized(message, "Nothing can be written to an archived repository.")
        case 403:
            return Unauthorized(message, f"The App or token needs '{request.permission}'.")
        case 404 | 410:
            return NotFound(message, "If it exists, give the App or token access to it.")
        case 400 | 409 | 422:
            return Invalid(message, "Check that the commit and the pull request still exist.")
    return Unavailable(message, _RETRY_HINT, _retry_after(headers) or _until_reset(headers) or None)


def _retry_after(headers: dict[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return max(1.0, int(headers["retry-after"]))
    return 0


def _until_reset(headers: dict[str, str]) -> float:
    """Return the seconds until the primary limit is renewed, or 0 if it is not spent."""
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0":
            return max(1.0, int(headers["x-ratelimit-reset"]) - time.time())
    return 0
