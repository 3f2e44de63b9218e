"""When a request may be sent to GitHub, by its "Best practices for using the REST API"."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cachetools import LRUCache

from previewer.common.errors import Unavailable

WRITE_INTERVAL_SECONDS = 1.0
FIRST_WAIT_SECONDS = 60.0
LONGEST_WAIT_SECONDS = 3600.0
MAX_TOKENS = 1000


@dataclass
class _Pause:
    """The end of a pause, and the number of refusals in a row that have led to it."""

    until: float = -math.inf
    refusals: int = 0

    @property
    def left(self) -> float:
        return max(0.0, self.until - time.monotonic())

    def escalate(self, first: float) -> float:
        """Begin a pause that is twice as long as the last, and return the seconds left of it.

        Requests that were in flight when a pause began do not lengthen it.
        """
        doubled = 0.0
        if not self.left:
            doubled = min(first * 2 ** min(self.refusals, 16), LONGEST_WAIT_SECONDS)
            self.refusals += 1
        wait = max(doubled, first, self.left)
        self.until = time.monotonic() + wait
        return wait


class Pacing:
    """The pauses that all of one server's requests share, whichever queue sends them."""

    def __init__(self, *, pause_between_writes: bool) -> None:
        self._interval = WRITE_INTERVAL_SECONDS if pause_between_writes else 0
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        self._next_write = _Pause()
        # Reads can succeed while the limit on writes still holds, so each kind has its own count.
        self._secondary = {is_write: _Pause() for is_write in (False, True)}
        self._primary = LRUCache[str, _Pause](MAX_TOKENS)
        self._rejected = LRUCache[str, _Pause](MAX_TOKENS)

    @contextmanager
    def turn(self, token: str, *, is_write: bool) -> Iterator[None]:
        """Wait for a request's turn, or refuse it during a rate limit, which can get an App banned.

        Writes go one at a time, with a pause between them. Reads wait for nothing.
        """
        self._refuse_if_limited(token)
        if not (is_write and self._interval):
            yield
            return
        with self._writing:
            time.sleep(self._next_write.left)
            self._refuse_if_limited(token)
            try:
                yield
            finally:
                self._next_write.until = time.monotonic() + self._interval

    def note_success(self, token: str, *, is_write: bool) -> None:
        with self._lock:
            self._rejected.pop(token, None)
            if not self._secondary[is_write].left:
                self._secondary[is_write].refusals = 0

    def note_primary_limit(self, token: str, seconds: float) -> None:
        with self._lock:
            self._primary[token] = _Pause(time.monotonic() + seconds)

    def note_secondary_limit(self, stated: float, *, is_write: bool) -> float:
        """Pause every request, and return for how many seconds. `stated` is GitHub's wait, or 0."""
        with self._lock:
            return self._secondary[is_write].escalate(stated or FIRST_WAIT_SECONDS)

    def note_rejection(self, token: str) -> None:
        """Record a 401. The first begins no pause, so that a passing fault costs no wait."""
        with self._lock:
            if pause := self._rejected.get(token):
                pause.escalate(FIRST_WAIT_SECONDS)
            else:
                self._rejected[token] = _Pause()

    def rejected_for(self, token: str) -> float:
        """Return the seconds until a token that GitHub keeps rejecting is tried again."""
        with self._lock:
            return self._rejected.get(token, _Pause()).left

    def _refuse_if_limited(self, token: str) -> None:
        with self._lock:
            pauses = (*self._secondary.values(), self._primary.get(token, _Pause()))
            wait = max(each.left for each in pauses)
        if wait:
            message = f"GitHub's rate limit holds for {math.ceil(wait)} more seconds."
            raise Unavailable(message, "Wait for it to end.", wait)
