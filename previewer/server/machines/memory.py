"""The memory budget of awake machines. To make room, views end, and then previews sleep."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from previewer.common.config.units import format_size
from previewer.common.errors import NoRoom
from previewer.server.model import is_scratch, now
from previewer.server.runloop.deadline import Deadline

# A machine that has just woken gets to answer the request that woke it.
GRACE = timedelta(seconds=1)
# A machine that takes longer to fall asleep is in trouble, and is neither awaited nor counted.
SLEEP_TIMEOUT = timedelta(seconds=30)
RECHECK_SECONDS = 0.1
_NEVER = datetime.min.replace(tzinfo=UTC)


class Memory:
    """The account of the memory that machines may use.

    Only with `overcommit` can the total be more than the budget.
    """

    def __init__(
        self,
        budget: Callable[[], int],
        last_used: Callable[[str], datetime | None],
        call_worker: Callable[[str], None],
        overcommit: float = 1.0,
    ) -> None:
        self._budget = budget
        self._overcommit = overcommit
        self._last_used = last_used
        self._call_worker = call_worker
        self._changed = threading.Condition()
        self._awake: dict[str, int] = {}
        self._granted_at: dict[str, datetime] = {}
        self._pinned: set[str] = set()
        self._evicts_none: set[str] = set()
        self._last: set[str] = set()
        self._asked: dict[str, datetime] = {}
        # Borrowed memory is in no other sum here, so nothing ever waits or sleeps for its sake.
        self._borrowed: dict[str, int] = {}
        self._recalled: set[str] = set()
        self._lendable = 0

    def note(self, id: str, size: int) -> None:
        """Record how much memory a worker has just seen its machine hold."""
        with self._changed:
            if size:
                self._awake[id] = size
            else:
                self._awake.pop(id, None)
                self._granted_at.pop(id, None)
                self._evicts_none.discard(id)
                self._last.discard(id)
                self._asked.pop(id, None)
                self._borrowed.pop(id, None)
                self._recalled.discard(id)
            self._recall_excess()
            self._changed.notify_all()

    def must_sleep(self, id: str) -> bool:
        with self._changed:
            return id in self._asked or id in self._recalled

    def ask_last(self, id: str) -> None:
        """Have a scratch machine give way only after all previews, and to no scratch machine."""
        with self._changed:
            self._last.add(id)

    @contextmanager
    def pinned(self, id: str) -> Iterator[None]:
        """Exempt a machine from requests to sleep during the block, while its worker is busy."""
        with self._changed:
            self._pinned.add(id)
            self._asked.pop(id, None)
        try:
            yield
        finally:
            with self._changed:
                self._pinned.discard(id)

    def could_hold(self, size: int) -> bool:
        """Whether this much would fit if no machine were awake."""
        return size <= self._budget() * self._overcommit

    def take_free(self, id: str, size: int) -> bool:
        """Reserve memory only if it is free now, and return whether it was.

        No other machine will be asked to make room for this one.
        """
        budget = int(self._budget() * self._overcommit)
        with self._changed:
            if (more := size - self._awake.get(id, 0)) <= 0:
                return True
            if fits := sum(self._awake.values()) + more <= budget:
                self._awake[id] = size
                self._evicts_none.add(id)
                self._recall_excess()
            return fits

    def borrow(self, id: str, size: int) -> bool:
        """Let a machine hold free memory until another takes it. Return whether there is enough."""
        budget = int(self._budget() * self._overcommit)
        with self._changed:
            self._lendable = budget
            if fits := self._held() - self._borrowed.get(id, 0) + size <= budget:
                self._borrowed[id] = size
            return fits

    def reserve(self, id: str, size: int, deadline: Deadline, but: Collection[str] = ()) -> None:
        """Wait until the machine may hold this much. Those in `but` are not asked to sleep."""
        if size > (budget := self._budget()):
            raise NoRoom(
                f"The machine needs {format_size(size)}, more than all awake machines may have.",
                "Lower machine.memory, or ask the operator to raise limits.awake_memory.",
            )
        budget = int(budget * self._overcommit)
        with self._changed:
            while size > self._awake.get(id, 0):
                leaving = self._leaving()
                exempt = {id, *(self._asked.keys() - leaving)}
                others = {each: held for each, held in self._awake.items() if each not in exempt}
                if (excess := sum(others.values()) + size - budget) <= 0:
                    self._awake[id], self._granted_at[id] = size, now()
                    self._recall_excess()
                    break
                coming = sum(others.get(other, 0) for other in leaving)
                if coming >= excess or not self.shed(but=[id, *but, *self._kept_from(id)]):
                    self._changed.wait(RECHECK_SECONDS)
                    deadline.check()

    def revise(self, sizes: Mapping[str, int]) -> None:
        """Record that machines have grown since they woke, and ask some to sleep if not all fit."""
        budget = int(self._budget() * self._overcommit)
        with self._changed:
            for id in sizes.keys() & self._awake.keys():
                self._awake[id] = max(self._awake[id], sizes[id])
            self._shed_until(sum(self._awake.values()) - budget, keep_awake=1)

    def relieve(self, shortage: int) -> bool:
        """Ask machines to sleep to cover the host's shortage. Return whether any was asked.

        Borrowers go first, and the next look shows whether that was enough.
        """
        with self._changed:
            if shortage > 0 and self._borrowed:
                while self._borrowed:
                    self._recall()
                return False
            return self._shed_until(int(shortage * self._overcommit), keep_awake=0)

    def free_up(self, among: Collection[str], for_id: str) -> bool:
        """Ask one of these machines to sleep, unless one is about to. Return whether any will."""
        with self._changed:
            if for_id in self._evicts_none:
                return False
            leaving = not self._leaving().isdisjoint(among)
            others = self._awake.keys() - set(among)
            return leaving or self.shed(but=[*others, *self._kept_from(for_id)])

    def shed(self, but: Collection[str] = ()) -> bool:
        """Ask the least recently used machine to sleep, if any can."""
        with self._changed:
            able = [
                id
                for id in self._awake
                if not (id in self._pinned or id in self._asked or id in but)
                and self._granted_at.get(id, _NEVER) < now() - GRACE
            ]
            if able:
                chosen = min(able, key=self._rank)
                self._asked[chosen] = now()
                self._call_worker(chosen)
            return bool(able)

    def _held(self) -> int:
        return sum(self._awake.values()) + sum(self._borrowed.values())

    def _recall_excess(self) -> None:
        while self._borrowed and self._held() > self._lendable:
            self._recall()

    def _recall(self) -> None:
        id, _ = self._borrowed.popitem()
        self._recalled.add(id)
        self._call_worker(id)

    def _rank(self, id: str) -> tuple[bool, bool, datetime]:
        return id in self._last, not is_scratch(id), self._last_used(id) or _NEVER

    def _kept_from(self, id: str) -> Collection[str]:
        return self._last if is_scratch(id) else ()

    def _shed_until(self, excess: int, *, keep_awake: int) -> bool:
        before = len(self._asked)
        while (
            sum(self._awake.get(id, 0) for id in self._leaving()) < excess
            and len(self._awake.keys() - self._asked.keys()) > keep_awake
            and self.shed()
        ):
            pass
        return len(self._asked) > before

    def _leaving(self) -> set[str]:
        return {id for id, asked_at in self._asked.items() if asked_at > now() - SLEEP_TIMEOUT}
