"""How often a preview's worker repeats an action that fails, and when it gives up.

Something that is given up is still tried every few minutes, since a full disk or a stopped node is
mended outside previewer, and nobody should have to say so.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from previewer.server.model import now
from previewer.server.previews.decide import Action
from previewer.server.runloop.backoff import Backoff

BACKOFF = Backoff.of(1, 4, 15)
# After the worker gives up, it gets one more try each time that this pause has passed.
PAUSE = timedelta(minutes=10)
VISIT_PAUSE = timedelta(minutes=1)


@dataclass(frozen=True)
class _Failures:
    count: int
    next_try: datetime

    @property
    def given_up(self) -> bool:
        return self.count >= BACKOFF.tries


class Retries:
    """The failures of each preview's actions, which only that preview's worker reads.

    They are kept in memory, so a new server tries everything afresh.
    """

    def __init__(self) -> None:
        self._failures: dict[str, dict[Action, _Failures]] = {}

    def fail(self, id: str, action: Action, *, hopeless: bool) -> bool:
        """Count a failure of the action, and return whether to give up."""
        failures = self._failures.setdefault(id, {})
        count = failures[action].count + 1 if action in failures else 1
        if hopeless or (pause := BACKOFF.pause_after(count)) is None:
            count, pause = BACKOFF.tries, VISIT_PAUSE if action is Action.SERVE else PAUSE
        failures[action] = _Failures(count, now() + pause)
        return failures[action].given_up

    def has_given_up(self, id: str, action: Action) -> bool:
        failures = self._failures.get(id, {})
        return action in failures and failures[action].given_up

    def clear(self, id: str, action: Action) -> None:
        self._failures.get(id, {}).pop(action, None)

    def forget(self, id: str) -> None:
        self._failures.pop(id, None)

    def backing_off(self, id: str, action: Action) -> bool:
        return action in self._waiting(id)

    def paused(self, id: str) -> frozenset[Action]:
        """Return the actions that were given up, and whose next try is not yet due."""
        return frozenset(action for action, each in self._waiting(id).items() if each.given_up)

    def next_try(self, id: str) -> datetime | None:
        return min((each.next_try for each in self._waiting(id).values()), default=None)

    def _waiting(self, id: str) -> dict[Action, _Failures]:
        return {a: each for a, each in self._failures.get(id, {}).items() if each.next_try > now()}
