"""One visitor's tab, with cookies and a cache of its own."""

import base64
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from previewer.server.tours.captures import (
    MAX_HEIGHT,
    WINDOWS,
    Capture,
    Layout,
    Problem,
    Shot,
    Width,
)
from previewer.server.tours.devtools import CallFailed, CallTimedOut, DevTools, reading_messages
from previewer.server.tours.traffic import Traffic

LOAD_SECONDS = 60.0
# How long a page that has answered may go on making requests before it is captured as it is.
SETTLE_SECONDS = 15.0
MAX_ROUNDS = 4
QUIET_SECONDS = 0.1
_SCRIPT = files(__package__).joinpath("page.js").read_text()

# Stores a PNG, and returns its file.
Save = Callable[[bytes], Path]


class Tab:
    _is_reseeded: bool

    def __init__(
        self, devtools: DevTools, is_own: Callable[[str], bool], commits: Sequence[str] | None
    ) -> None:
        """Open the tab. With `commits`, pages are steadied for a comparison of those."""
        self._devtools, self._is_own, self._commits = devtools, is_own, commits
        self._context = devtools.call_for_text("browserContextId", "Target.createBrowserContext")
        self._open()

    def close(self) -> None:
        del self._devtools.listeners[self._session]
        self._devtools.call("Target.disposeBrowserContext", browserContextId=self._context)

    def set_cookies(self, origins: Sequence[str], cookies: dict[str, str]) -> None:
        each = [
            {"url": origin, "name": name, "value": value, "path": "/"}
            | {"secure": origin.startswith("https") or name.startswith("__")}
            for origin in origins
            for name, value in cookies.items()
        ]
        self._call("Network.setCookies", cookies=each)

    def clear_cookies(self) -> None:
        self._call("Network.clearBrowserCookies")

    def set_storage(self, origin: str, storage: dict[str, str]) -> None:
        """Fill an origin's localStorage, on a page that runs none of the app's code."""
        self._call("Fetch.enable")
        self._navigate(f"{origin}/")
        self._evaluate(f"Object.assign(localStorage, {json.dumps(storage)}), null")
        self._call("Fetch.disable")

    def reseed(self) -> None:
        """Give later pages other numbers from Math.random, to show what depends on those."""
        if not self._is_reseeded:
            self._call("Page.addScriptToEvaluateOnNewDocument", source="__previewer.reseed()")
            self._is_reseeded = True

    def visit(
        self, url: str, save: Save | None, widths: Sequence[Width], *, follow: bool = False
    ) -> Capture:
        """Load a page, wait until it is at rest, and describe it at each width.

        A page to which it redirects is described only with `follow`.
        """
        try:
            return self._visit(url, save, widths, follow)
        except (CallFailed, ValidationError):
            traffic = self._traffic
            # The page may still be spinning, and its tab with it.
            del self._devtools.listeners[self._session]
            self._devtools.send("Target.closeTarget", targetId=self._target)
            self._open()
            why = "It crashed its tab" if traffic.has_crashed else "It never finished loading"
            return Capture(None, problems=(Problem(why, is_grave=True), *traffic.problems))

    def _visit(self, url: str, save: Save | None, widths: Sequence[Width], follow: bool) -> Capture:
        self._resize(widths[0])
        if "#" in url:
            # Or the page that is open would only scroll.
            self._navigate("about:blank")
        has_loaded, traffic = self._navigate(url), self._traffic
        layout = self._settle() if has_loaded else None
        landed = layout.url if layout and self._is_own(layout.url) else traffic.url
        leads_to = landed if landed and _page_of(landed) != _page_of(url) else None
        shots: dict[Width, Shot] = {}
        for width in widths if layout and (follow or not leads_to) else ():
            if shots:
                self._resize(width)
                layout = self._describe("await __previewer.resettle()")
            assert layout
            if save and layout.hidden:
                self._resize(width, higher_by=layout.hidden)
                layout = self._describe("await __previewer.resettle()")
            shots[width] = Shot(layout, save(self._picture(width, layout)) if save else None)
        return Capture(traffic.status, leads_to, tuple(traffic.problems), traffic.calls, shots)

    def _navigate(self, url: str) -> bool:
        """Return whether a page has loaded, and not a download or the browser's own error."""
        self._traffic = Traffic(self._target, self._is_own, time.monotonic)
        answer = self._devtools.call("Page.navigate", self._session, LOAD_SECONDS, url=url)
        return not answer.get("errorText")

    def _settle(self) -> Layout:
        """Wait until neither the network nor the page is busy. The page may navigate meanwhile."""
        traffic, end = self._traffic, time.monotonic() + SETTLE_SECONDS
        rounds = 0
        while rounds < MAX_ROUNDS and time.monotonic() < end:
            while traffic.is_busy and time.monotonic() < end:
                self._listen()
            try:
                self._evaluate("__previewer.settle()")
            except CallTimedOut:
                raise
            except CallFailed:
                self._listen()
                continue
            rounds += 1
            if not traffic.is_busy and traffic.active_at < time.monotonic() - QUIET_SECONDS:
                break
            while traffic.active_at > time.monotonic() - QUIET_SECONDS and time.monotonic() < end:
                self._listen()
        return self._describe()

    def _listen(self) -> None:
        self._devtools.listen(QUIET_SECONDS / 4)
        if self._traffic.has_crashed:
            raise CallTimedOut("The tab has crashed.")

    def _describe(self, first: str = "") -> Layout:
        script = f"(async () => {{ {first}; return JSON.stringify(__previewer.describe()); }})()"
        return Layout.model_validate_json(str(self._evaluate(script)))

    def _picture(self, width: Width, layout: Layout) -> bytes:
        across, down = WINDOWS[width]
        clip = {"x": 0, "y": 0, "width": across, "height": min(layout.height, MAX_HEIGHT)}
        taken = self._devtools.call_for_text(
            "data",
            "Page.captureScreenshot",
            self._session,
            clip=clip | {"scale": 1},
            captureBeyondViewport=layout.height > down,
            optimizeForSpeed=True,
        )
        with reading_messages():
            return base64.b64decode(taken)

    def _resize(self, width: Width, higher_by: int = 0) -> None:
        across, down = WINDOWS[width]
        size = {"width": across, "height": min(down + higher_by, MAX_HEIGHT)}
        self._call("Emulation.setDeviceMetricsOverride", **size, deviceScaleFactor=1, mobile=False)

    def _open(self) -> None:
        call = self._devtools.call_for_text
        self._target = call(
            "targetId", "Target.createTarget", url="about:blank", browserContextId=self._context
        )
        self._session = call(
            "sessionId", "Target.attachToTarget", targetId=self._target, flatten=True
        )
        self._is_reseeded = False
        self._traffic = Traffic(self._target, self._is_own, time.monotonic)
        self._devtools.listeners[self._session] = self._note
        for domain in ("Inspector", "Page", "Runtime"):
            self._devtools.send(f"{domain}.enable", self._session)
        self._call("Network.enable", maxTotalBufferSize=0, maxPostDataSize=0)
        # A worker's requests would not be seen, and its cache would show the wrong side.
        self._call("Network.setBypassServiceWorker", bypass=True)
        source = f"({_SCRIPT})({json.dumps(self._commits)})"
        self._call("Page.addScriptToEvaluateOnNewDocument", source=source)

    def _note(self, event: str, params: dict[str, Any]) -> None:
        if event == "Page.javascriptDialogOpening":
            # A confirmation is declined, and leaving the page is not.
            leave = params["type"] == "beforeunload"
            self._devtools.send("Page.handleJavaScriptDialog", self._session, accept=leave)
        elif event == "Fetch.requestPaused":
            blank = {"requestId": params["requestId"], "responseCode": 200, "body": ""}
            html = [{"name": "Content-Type", "value": "text/html"}]
            self._devtools.send(
                "Fetch.fulfillRequest", self._session, **blank, responseHeaders=html
            )
        else:
            with suppress(KeyError):
                self._traffic.note(event, params)

    def _evaluate(self, script: str) -> object:
        answer = self._call("Runtime.evaluate", expression=script, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise CallFailed("The page could not be read.")
        with reading_messages():
            return answer["result"].get("value")

    def _call(self, method: str, **params: object) -> dict[str, Any]:
        return self._devtools.call(method, self._session, **params)


def _page_of(url: str) -> tuple[str, str, str]:
    """Return what tells pages apart. An app may add a query, or its router's first `#/`."""
    with reading_messages():
        parts = urlsplit(url)
    route = parts.fragment.lstrip("!").partition("?")[0]
    return parts.netloc, parts.path, route.strip("/") if route.startswith("/") else ""
