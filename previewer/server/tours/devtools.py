"""Chromium's DevTools protocol, on a pipe: JSON messages, each of which a zero byte ends."""

import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from previewer.common.errors import PreviewerError, Stopped
from previewer.server.deploy.ssh import POLL_SECONDS, Running, Session
from previewer.server.runloop.deadline import Deadline

MAX_MESSAGE = 32 * 1024**2
CALL_SECONDS = 30.0

Json = dict[str, Any]


class CallFailed(PreviewerError):
    """A call that the browser refused, as when its page has navigated away."""


class CallTimedOut(CallFailed):
    """A call that got no answer, as when its page's script never ends."""


@contextmanager
def reading_messages() -> Iterator[None]:
    """Report a message that lacks the protocol's form. A page may have taken the browser over."""
    try:
        yield
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise PreviewerError("The browser sent a message that previewer cannot read.") from error


class DevTools:
    _browser: Running

    def __init__(self, deadline: Deadline) -> None:
        # By session, the function that gets each event's name and parameters.
        self.listeners: dict[str, Callable[[str, Json], None]] = {}
        self.deadline = deadline
        self._ids = itertools.count(1)
        self._unread = bytearray()
        self._awaited: dict[int, Json | None] = {}

    @classmethod
    @contextmanager
    def start(cls, guest: Session, command: str, deadline: Deadline) -> Iterator["DevTools"]:
        """Run a browser that has the protocol on its standard input and output."""
        self = cls(deadline)
        with guest.start(command, self._hear) as self._browser:
            yield self

    def call(
        self, method: str, session: str = "", seconds: float = CALL_SECONDS, /, **params: object
    ) -> Json:
        id, end = self.send(method, session, **params), time.monotonic() + seconds
        self._awaited[id] = None
        try:
            while (answer := self._awaited[id]) is None:
                if time.monotonic() > end:
                    raise CallTimedOut(f"The browser did not answer within {seconds:g} s.")
                self.listen()
        finally:
            del self._awaited[id]
        if "result" not in answer:
            raise CallFailed(f"The browser refused {method}.")
        with reading_messages():
            return dict(answer["result"])

    def call_for_text(self, key: str, method: str, session: str = "", /, **params: object) -> str:
        """Make a call, and return one field of its result."""
        result = self.call(method, session, CALL_SECONDS, **params)
        with reading_messages():
            return str(result[key])

    def send(self, method: str, session: str = "", /, **params: object) -> int:
        """Make a call without waiting for its answer. Return its id."""
        id = next(self._ids)
        message = {"id": id, "method": method, "params": params}
        message |= {"sessionId": session} if session else {}
        self._browser.send(json.dumps(message).encode() + b"\0", self.deadline)
        return id

    def listen(self, seconds: float = POLL_SECONDS) -> None:
        """Take in what the browser has sent, after waiting that long for anything."""
        self.deadline.check()
        if self._browser.poll(seconds) is not None:
            raise Stopped("The browser has ended.", "A page may have needed too much memory.")

    def _hear(self, data: bytes) -> None:
        *ends, rest = data.split(b"\0")
        for end in ends:
            text, self._unread = self._unread + end, bytearray()
            with reading_messages():
                self._dispatch(json.loads(text))
        self._unread += rest
        if len(self._unread) > MAX_MESSAGE:
            raise PreviewerError(f"The browser sent over {MAX_MESSAGE >> 20} MiB in one message.")

    def _dispatch(self, message: Json) -> None:
        if message.get("id") in self._awaited:
            self._awaited[message["id"]] = message
        elif "method" in message and (listener := self.listeners.get(message.get("sessionId", ""))):
            listener(message["method"], message["params"])
