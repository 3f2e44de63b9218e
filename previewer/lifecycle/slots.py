"""Build slots: a bounded number of deploys at once, shared fairly between origins."""

import itertools
import threading
from collections.abc import Callable


class BuildSlots:
    """Nobody blocks here. A preview that must wait is passed to `on_granted` in its turn."""

    def __init__(self, count: int, on_granted: Callable[[str], None]) -> None:
        self._count = count
        self._on_granted = on_granted
        self._lock = threading.Lock()
        self._holders: set[str] = set()
        self._waiting: dict[str, str] = {}
        self._last_turn: dict[str, int] = {}
        self._turns = itertools.count(1)

    def request(self, preview_id: str, origin: str) -> bool:
        with self._lock:
            if preview_id not in self._holders:
                self._waiting.setdefault(preview_id, origin)
                self._grant()
            return preview_id in self._holders

    def release(self, preview_id: str) -> None:
        """Give up the slot, or the place in the queue."""
        with self._lock:
            self._holders.discard(preview_id)
            self._waiting.pop(preview_id, None)
            self._grant()

    def _grant(self) -> None:
        while self._waiting and len(self._holders) < self._count:
            # The origin whose last turn is longest ago goes first; within one, the oldest request.
            chosen = min(self._waiting, key=lambda id: self._last_turn.get(self._waiting[id], 0))
            self._last_turn[self._waiting.pop(chosen)] = next(self._turns)
            self._holders.add(chosen)
            self._on_granted(chosen)
