"""The one bridge between the workers' threads and the requests that asyncio serves.

Each preview has a gate. It starts closed, so after a restart nothing is served until the preview's
worker has looked at it. Workers open and close gates; requests pass through with `admit`.
"""

import asyncio
import itertools
import logging
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime

from previewer.common.errors import Conflict, Unavailable
from previewer.server.model import Use, now

log = logging.getLogger(__name__)

# A cut request only has to unwind, so this time runs out only if the event loop is stuck.
UNWIND_SECONDS = 10.0


class Refused(Conflict):
    """The error for a preview that has no machine which could answer. Its record says why."""


class StillClosed(Unavailable):
    """The error for a gate that did not open in time."""


class Cut(Unavailable):
    """The error for a request that was ended so that the preview could change."""


class Ticket:
    """One request in flight. Connections made in another epoch may predate a restore."""

    def __init__(
        self, epoch: int, scope: asyncio.Timeout, changed: threading.Condition, passive: bool
    ) -> None:
        self.epoch = epoch
        self.passive = passive
        self.endless = False
        self._scope: asyncio.Timeout | None = scope
        self._changed = changed
        self._loop = asyncio.get_running_loop()

    def mark_endless(self) -> None:
        """Mark the request as a stream with no end to wait for, so that a drain cuts it at once."""
        with self._changed:
            self.endless = True
            self._changed.notify_all()

    def _cut(self) -> None:
        self._loop.call_soon_threadsafe(self._expire)

    def _expire(self) -> None:
        if self._scope is not None and not self._scope.expired():
            self._scope.reschedule(0)


@dataclass
class _Gate:
    # None while the gate is closed.
    epoch: int | None = None
    opened_at: datetime | None = None
    last_activity: datetime | None = None
    returned_at: datetime | None = None
    use: Use = Use.UNUSED
    tickets: set[Ticket] = field(default_factory=set)
    # A waiter that wakes and finds itself no longer here has been refused.
    waiters: set[asyncio.Future[None]] = field(default_factory=set)

    @property
    def in_use(self) -> bool:
        return any(not ticket.passive for ticket in self.tickets)


class Gates:
    """The gates of all previews.

    Every request that meets a closed gate calls `on_demand`, which notifies the preview's worker.
    That call is on the event loop, and must not block. The worker answers all the requests with one
    `reopen` or `refuse`. Only `drain` blocks, so every other method may be called from anywhere.
    """

    def __init__(self, on_demand: Callable[[str], None]) -> None:
        self._on_demand = on_demand
        self._changed = threading.Condition()
        self._gates: defaultdict[str, _Gate] = defaultdict(_Gate)
        self._epochs = itertools.count(1)

    def reopen(self, id: str) -> None:
        """Open the gate in a new epoch. Write the preview's record first: requests read it next."""
        with self._changed:
            gate = self._gates[id]
            gate.epoch, gate.opened_at = next(self._epochs), now()
            _wake(gate.waiters)

    def hold(self, id: str) -> None:
        """Close the gate. New requests wait, and those in flight go on."""
        with self._changed:
            self._gates[id].epoch = None

    def hold_if_idle(self, id: str, since: datetime) -> bool:
        """Close the gate, unless a request is here or one has ended after `since`."""
        with self._changed:
            gate = self._gates[id]
            if gate.in_use or gate.waiters or (gate.last_activity and gate.last_activity > since):
                return False
            gate.epoch = None
            return True

    def drain(self, id: str, timeout: float) -> None:
        """Empty a held gate: cut endless streams now, and other requests after `timeout`."""
        deadline = time.monotonic() + timeout
        with self._changed:
            tickets = self._gates[id].tickets
            while tickets and (remaining := deadline - time.monotonic()) > 0:
                for ticket in tickets:
                    if ticket.endless or ticket.passive:
                        ticket._cut()
                self._changed.wait(remaining)
            for ticket in tickets:
                ticket._cut()
            if not self._changed.wait_for(lambda: not tickets, UNWIND_SECONDS):
                log.warning("cut requests have not ended", extra={"preview": id})

    def refuse(self, id: str) -> None:
        """Close the gate, and send the waiting requests to look at the preview's record again."""
        with self._changed:
            gate = self._gates[id]
            gate.epoch = None
            _wake(gate.waiters)
            gate.waiters.clear()

    def forget(self, id: str) -> None:
        """Drop a removed preview's gate: refuse the waiting requests, and cut those in flight."""
        with self._changed:
            self.refuse(id)
            for ticket in self._gates.pop(id).tickets:
                ticket._cut()

    def suspect(self, id: str) -> None:
        """Ask the worker to look at a machine that does not answer although its gate is open."""
        self._on_demand(id)

    def note_return(self, id: str) -> None:
        """Tell the worker that a request has reached the machine, whose node had been away."""
        with self._changed:
            if gate := self._gates.get(id):
                gate.returned_at = now()
        self._on_demand(id)

    def has_returned(self, id: str, since: datetime) -> bool:
        with self._changed:
            gate = self._gates.get(id)
            return bool(gate and gate.returned_at and gate.returned_at > since)

    def epoch(self, id: str) -> int | None:
        """Return a number unique to this opening of the gate, or None while the gate is closed."""
        with self._changed:
            return gate.epoch if (gate := self._gates.get(id)) else None

    def is_open(self, id: str) -> bool:
        return self.epoch(id) is not None

    def waiting(self, id: str) -> bool:
        with self._changed:
            gate = self._gates.get(id)
            return gate is not None and gate.epoch is None and bool(gate.waiters)

    def last_activity(self, id: str) -> datetime | None:
        with self._changed:
            if (gate := self._gates.get(id)) is None:
                return None
            return now() if gate.in_use else gate.last_activity

    def last_used(self, id: str) -> datetime | None:
        """Return the later of the preview's last activity and its gate's last opening."""
        with self._changed:
            opened_at = gate.opened_at if (gate := self._gates.get(id)) else None
            return max(filter(None, (opened_at, self.last_activity(id))), default=None)

    def use(self, id: str) -> Use:
        """Return the most that any request has done to the data since the last `forget_use`."""
        with self._changed:
            return gate.use if (gate := self._gates.get(id)) else Use.UNUSED

    def forget_use(self, id: str) -> None:
        """Reset the use of a drained gate, once that use is on record."""
        with self._changed:
            self._gates[id].use = Use.UNUSED

    @asynccontextmanager
    async def admit(
        self, id: str, *, timeout: float, passive: bool = False, use: Use = Use.UNUSED
    ) -> AsyncIterator[Ticket]:
        """Pass the gate, or raise Refused or StillClosed. A drain ends the block with Cut.

        A passive request neither waits, wakes the preview, nor counts as activity.
        """
        scope = asyncio.timeout(None)
        try:
            async with scope:
                gate, ticket = await self._enter(id, scope, timeout, passive, use)
                try:
                    yield ticket
                finally:
                    ticket._scope = None
                    with self._changed:
                        gate.tickets.remove(ticket)
                        if not passive:
                            gate.last_activity = now()
                        self._changed.notify_all()
        except TimeoutError:
            if not scope.expired():
                raise
            raise Cut(
                "The preview was updated, stopped or removed during this request.",
                "Try again in a moment.",
            ) from None

    async def _enter(
        self, id: str, scope: asyncio.Timeout, timeout: float, passive: bool, use: Use
    ) -> tuple[_Gate, Ticket]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        waiter: asyncio.Future[None] | None = None
        with self._changed:
            gate = self._gates[id]
        try:
            while True:
                # A waiter becomes a ticket in one step, so the gate never looks idle in between.
                with self._changed:
                    if waiter is not None and waiter not in gate.waiters:
                        raise Refused("The preview does not run.", "`previewer show` says why.")
                    gate.waiters.discard(waiter)
                    if gate.epoch is not None:
                        ticket = Ticket(gate.epoch, scope, self._changed, passive)
                        gate.tickets.add(ticket)
                        gate.use = gate.use if passive else max(gate.use, use)
                        return gate, ticket
                    if passive:
                        raise StillClosed("The preview is not awake.", "Open it in a browser.")
                    gate.waiters.add(waiter := loop.create_future())
                self._on_demand(id)
                async with asyncio.timeout_at(deadline):
                    await waiter
        except TimeoutError:
            raise StillClosed(
                f"The preview was not ready within {timeout:g} seconds.", "Try again in a moment."
            ) from None
        finally:
            if waiter is not None:
                with self._changed:
                    gate.waiters.discard(waiter)


def _wake(waiters: set[asyncio.Future[None]]) -> None:
    def settle(waiter: asyncio.Future[None]) -> None:
        if not waiter.done():
            waiter.set_result(None)

    for waiter in waiters:
        waiter.get_loop().call_soon_threadsafe(settle, waiter)
