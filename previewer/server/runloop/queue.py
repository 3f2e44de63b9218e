"""A queue of keys that need attention. A key says what to look at, never what happened to it.

So a start, a lost delivery and a duplicate all take one path.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from previewer.common.errors import PreviewerError, Unavailable
from previewer.server import metrics
from previewer.server.model import now
from previewer.server.runloop.backoff import Backoff
from previewer.server.runloop.loop import Loop

log = logging.getLogger(__name__)

BACKOFF = Backoff.of(0.5, 1, 2, 4, 8, 16, 32, 64)
TRIES = BACKOFF.tries

Handle = Callable[[str], None]
GiveUp = Callable[[str, Exception], None]


@dataclass
class _Entry:
    busy: bool = False
    again: bool = False
    # The error named a time for the retry, so a new `add` does not bring the retry forward.
    told_to_wait: bool = False


class WorkQueue:
    """A queue whose passes over one key never overlap, and are repeated with backoff on errors.

    After `TRIES` failures in a row the queue gives up on the key. Until a pass succeeds, each
    new `add` then gets a single try.
    """

    def __init__(self, name: str, loop: Loop, *, workers: int) -> None:
        self._name = name
        self._loop = loop
        self._free = workers
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}
        self._ready: deque[str] = deque()
        self._failures: dict[str, int] = {}
        self._handle: Handle | None = None
        self._give_up: GiveUp | None = None

    def start(self, handle: Handle, give_up: GiveUp | None = None) -> None:
        with self._lock:
            self._handle, self._give_up = handle, give_up
            self._dispatch()

    def stop(self) -> None:
        """Start no more passes."""
        with self._lock:
            self._handle = None

    def add(self, key: str) -> None:
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            entry.again = True
            self._enqueue(key, entry)

    def add_at(self, key: str, when: datetime) -> None:
        """Add the key at a later time, in the place of any earlier `add_at` for that key."""
        self._loop.at(when, f"{self._name} {key} due", partial(self.add, key))

    def add_given_up(self) -> None:
        with self._lock:
            keys = [key for key, failures in self._failures.items() if failures >= TRIES]
        for key in keys:
            self.add(key)

    @property
    def idle(self) -> bool:
        with self._lock:
            return not self._entries

    def _enqueue(self, key: str, entry: _Entry) -> None:
        if not entry.busy and not entry.told_to_wait:
            entry.busy = True
            self._ready.append(key)
        self._dispatch()

    def _dispatch(self) -> None:
        while self._handle and self._ready and self._free:
            self._free -= 1
            self._loop.spawn(partial(self._run, self._handle, self._ready.popleft()))

    def _run(self, handle: Handle, key: str) -> None:
        with self._lock:
            entry = self._entries[key]
            entry.again = False
        retrying = False
        try:
            handle(key)
            self._failures.pop(key, None)
        except Exception as error:
            retrying = self._fail(key, entry, error)
        with self._lock:
            entry.busy = False
            self._free += 1
            if entry.again:
                self._enqueue(key, entry)
            elif not retrying:
                del self._entries[key]
            self._dispatch()

    def _fail(self, key: str, entry: _Entry, error: Exception) -> bool:
        """Record a failed pass and schedule its retry. Return whether there will be a retry."""
        with self._lock:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
        log.warning(
            "a pass failed" + (" and will be repeated" if failures < TRIES else " too often"),
            extra={"queue": self._name, "key": key, "error": str(error)},
            exc_info=not isinstance(error, PreviewerError),
        )
        if failures >= TRIES and self._give_up:
            try:
                self._give_up(key, error)
            except Exception:
                log.exception("a failure could not be recorded", extra={"key": key})
        asked = error.retry_after if isinstance(error, Unavailable) else None
        if failures >= TRIES and asked is None:
            return False
        metrics.RETRIES.labels(self._name).inc()
        pause = BACKOFF.pause_after(failures) or BACKOFF.pauses[-1]
        with self._lock:
            entry.told_to_wait = asked is not None
        when = now() + max(pause, timedelta(seconds=asked or 0))
        self._loop.at(when, f"{self._name} {key}", partial(self._retry, key))
        return True

    def _retry(self, key: str) -> None:
        with self._lock:
            if entry := self._entries.get(key):
                entry.told_to_wait = False
                entry.again |= self._failures.get(key, 0) < TRIES
                if entry.again:
                    self._enqueue(key, entry)
                elif not entry.busy:
                    del self._entries[key]
