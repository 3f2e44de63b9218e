"""What a tab's events say of one page: its status, its requests and its errors. Pure."""

from collections.abc import Callable
from typing import NamedTuple

from previewer.server.tours.captures import MAX_URL, Problem
from previewer.server.tours.devtools import Json

MAX_REQUESTS, MAX_PROBLEMS, MAX_CALLS = 5000, 50, 50
# A review shows less, and cuts only after it has masked secrets.
MAX_PROBLEM = 2000
# A request that has had no answer for this long is taken for a stream or a long poll.
LONG_POLL_SECONDS = 5.0
_ENDLESS = ("EventSource", "Media", "Ping")
_CALLS = ("XHR", "Fetch")


class _Request(NamedTuple):
    method: str
    url: str
    kind: str
    is_page: bool


class Traffic:
    def __init__(
        self, frame: str, is_own: Callable[[str], bool], clock: Callable[[], float]
    ) -> None:
        self.status: int | None = None
        # The last document that the tab asked for.
        self.url: str | None = None
        self.has_crashed = False
        self.problems: dict[Problem, None] = {}
        self.calls: dict[str, int] = {}
        # When a request last began or ended.
        self.active_at = clock()
        self._frame, self._is_own, self._clock = frame, is_own, clock
        self._requests: dict[str, _Request] = {}
        self._pending: dict[str, float] = {}

    @property
    def is_busy(self) -> bool:
        return any(began > self._clock() - LONG_POLL_SECONDS for began in self._pending.values())

    def note(self, event: str, params: Json) -> None:
        id = params.get("requestId", "")
        match event:
            case "Network.requestWillBeSent":
                self._begin(id, params)
            case "Network.responseReceived" if id in self._requests:
                self._answered(self._requests[id], int(params["response"]["status"]))
            case "Network.loadingFailed" if id in self._pending and not params.get("canceled"):
                self._failed(self._requests[id], "failed")
            case "Network.webSocketCreated" if len(self._pending) < MAX_REQUESTS:
                self._pending[id] = self._clock()
            case "Runtime.exceptionThrown":
                details = params["exceptionDetails"]
                thrown = details.get("exception", {})
                text = thrown.get("description") or thrown.get("value") or details["text"]
                self._add(f"Uncaught {str(text).partition(chr(10))[0]}", is_grave=True)
            case "Runtime.consoleAPICalled" if params["type"] in ("error", "assert"):
                words = (each.get("value", each.get("description", "")) for each in params["args"])
                text = " ".join(map(str, words)).partition("\n")[0]
                self._add(f"Console error: {text}", is_grave=False)
            case "Inspector.targetCrashed":
                self.has_crashed = True
        if event.endswith(("loadingFinished", "loadingFailed", "ResponseReceived", "SocketClosed")):
            self._pending.pop(id, None)
        if event.startswith("Network."):
            self.active_at = self._clock()

    def _begin(self, id: str, params: Json) -> None:
        request, kind = params["request"], params.get("type", "")
        url = _storable(request["url"] + request.get("urlFragment", ""), MAX_URL)
        is_page = kind == "Document" and params.get("frameId") == self._frame
        if is_page:
            # The requests of the page before get no further events.
            self.url, self.status, self._pending = url, None, {}
        if url.startswith("http") and len(self._requests) < MAX_REQUESTS:
            self._requests[id] = _Request(str(request["method"]), url, kind, is_page)
            if kind not in _ENDLESS:
                self._pending[id] = self._clock()

    def _answered(self, request: _Request, status: int) -> None:
        if request.is_page:
            self.status = status
            return
        is_call = request.kind in _CALLS and request.method == "GET" and self._is_own(request.url)
        if is_call and len(self.calls) < MAX_CALLS:
            self.calls[request.url] = status
        if status >= 400:
            # An app may ask whether its visitor is logged in, and expect a refusal.
            self._failed(request, f"answered {status}", is_expected=status in (401, 403))

    def _failed(self, request: _Request, how: str, *, is_expected: bool = False) -> None:
        if request.is_page or request.url.endswith("/favicon.ico"):
            return
        is_own, url = self._is_own(request.url), request.url.partition("?")[0]
        where = "/" + url.split("/", 3)[-1] if is_own else url
        self._add(f"{request.method} {where} {how}", is_grave=is_own and not is_expected)

    def _add(self, text: str, *, is_grave: bool) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems[Problem(_storable(text, MAX_PROBLEM), is_grave)] = None


def _storable(text: str, length: int) -> str:
    """Return the text's start, without the halves of surrogate pairs that JSON can hold."""
    return text[:length].encode(errors="replace").decode()
