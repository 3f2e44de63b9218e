"""Holding a limited token to its names, its trust class and its number of machines."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from previewer.common.errors import Conflict
from previewer.server.auth.callers import Caller
from previewer.server.auth.limited import Limited
from previewer.server.machines.machines import Machines
from previewer.server.store import Store


class Allowances:
    """The check that a limited token may make another machine."""

    def __init__(self, store: Store, machines: Machines) -> None:
        self._machines = machines
        self._store = store
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    @asynccontextmanager
    async def making(
        self, caller: Caller, name: str, origin: str, *, isolated: bool
    ) -> AsyncIterator[None]:
        """Refuse a new machine that is outside a limited token's bounds.

        The block must record the machine, or its command. One token's blocks run one at a time.
        """
        if isinstance(caller, Limited):
            caller.check_new(name, origin, isolated=isolated)
        async with self.adding(
            caller, lambda: not self._store.previews.count(name=name, removed_at=None)
        ):
            yield

    @asynccontextmanager
    async def adding(self, caller: Caller, count: Callable[[], int]) -> AsyncIterator[None]:
        """Refuse more machines than a limited token may have. `count` says how many are added."""
        if not isinstance(caller, Limited):
            yield
            return
        store, most, id = self._store, caller.limits.machines, caller.limited_id
        async with self._turns.setdefault(id, asyncio.Lock()):
            # In this order, a copy that is made meanwhile counts twice rather than not at all.
            held = store.commands.count(token_id=id, kind="clone", status="pending")
            held += store.previews.count(token_id=id, token_lost=None, removed_at=None)
            held += self._machines.scratch_count(id)
            if (more := count()) and held + more > most:
                hint = "Remove one." if more == 1 else f"That leaves no room for {more} more."
                raise Conflict(f"This token may have {most} machines, and has {held}.", hint)
            yield
