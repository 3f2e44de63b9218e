"""A queue of keys that need attention. A key says what to look at, never what happened to it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta

from apscheduler.schedulers.base import BaseScheduler

from previewer import metrics
from previewer.errors import PreviewerError, Unavailable
from previewer.model import now

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5


@dataclass
class _Entry:
    busy: bool = False
    again: bool = False
    failures: int = 0
    # The other side named a time to come back, so new attention does not bring the retry forward.
    told_to_wait: bool = False


class WorkQueue:
    """No two passes over one key overlap. A pass that raises is repeated, with backoff."""

    def __init__(
        self, name: str, scheduler: BaseScheduler, *, threads: int, longest_retry: float
    ) -> None:
        self._name = name
        self._scheduler = scheduler
        self._longest_retry = longest_retry
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix=name)
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}
        self._handle: Callable[[str], None] | None = None

    def start(self, handle: Callable[[str], None]) -> None:
        with self._lock:
            self._handle = handle
            waiting = list(self._entries)
        for key in waiting:
            self.add(key)

    def stop(self) -> None:
        """Let the passes under way end, and start no more."""
        with self._lock:
            self._handle = None
        self._pool.shutdown(cancel_futures=True)

    def add(self, key: str) -> None:
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            entry.again = True
            self._dispatch(key, entry)

    def add_at(self, key: str, when: datetime) -> None:
        """Takes the place of any earlier appointment for the key."""
        self._scheduler.add_job(
            self.add,
            "date",
            run_date=when,
            args=[key],
            id=f"{self._name} {key} due",
            replace_existing=True,
        )

    @property
    def idle(self) -> bool:
        with self._lock:
            return not self._entries

    def _dispatch(self, key: str, entry: _Entry) -> None:
        if self._handle and not entry.busy and not entry.told_to_wait:
            entry.busy = True
            self._pool.submit(self._run, self._handle, key, entry)

    def _run(self, handle: Callable[[str], None], key: str, entry: _Entry) -> None:
        with self._lock:
            entry.again = False
        try:
            handle(key)
        except Exception as error:
            self._retry_later(key, entry, error)
            return
        with self._lock:
            entry.busy, entry.failures = False, 0
            if entry.again:
                self._dispatch(key, entry)
            else:
                del self._entries[key]

    def _retry_later(self, key: str, entry: _Entry, error: Exception) -> None:
        asked = error.retry_after if isinstance(error, Unavailable) else None
        backoff = min(FIRST_RETRY_SECONDS * 2 ** min(entry.failures, 20), self._longest_retry)
        delay = max(asked or 0, backoff)
        metrics.RETRIES.labels(self._name).inc()
        log.warning(
            "a pass failed and will be repeated",
            extra={"queue": self._name, "key": key, "error": str(error), "seconds": delay},
            exc_info=not isinstance(error, PreviewerError),
        )
        with self._lock:
            entry.busy, entry.told_to_wait = False, asked is not None
            entry.failures += 1
        self._scheduler.add_job(
            self._retry,
            "date",
            run_date=now() + timedelta(seconds=delay),
            args=[key],
            id=f"{self._name} {key}",
            replace_existing=True,
        )

    def _retry(self, key: str) -> None:
        with self._lock:
            if entry := self._entries.get(key):
                entry.told_to_wait = False
                self._dispatch(key, entry)
