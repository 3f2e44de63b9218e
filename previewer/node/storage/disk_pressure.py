"""Pausing guests before the disk fills: a write that fails would corrupt them."""

import asyncio
import logging
from typing import Protocol

from previewer.node.storage.pool import PAUSE_BELOW, PROCEED_ABOVE, Pool
from previewer.node.tasks import repeat

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.2


class Pausable(Protocol):
    @property
    def paused(self) -> bool: ...

    async def set_paused(self, paused: bool) -> None: ...


async def watch_disk(pool: Pool, machines: Pausable) -> None:
    """Pause the machines whenever the disk is nearly full, and resume them when it has room."""

    async def look() -> None:
        free = await asyncio.to_thread(pool.free)
        low = free < (PROCEED_ABOVE if machines.paused else PAUSE_BELOW)
        if low != machines.paused:
            message = (
                "the disk is nearly full: machines are paused" if low else "machines run again"
            )
            log.warning(message, extra={"free": free})
        await machines.set_paused(low)

    await repeat(look, LOOK_SECONDS)
