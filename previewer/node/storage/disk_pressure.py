"""Pausing guests before the disk fills: a write that fails would corrupt them."""

import asyncio
import logging

from previewer.node.machines import Machines
from previewer.node.storage.pool import Pool
from previewer.protocol import MIB

log = logging.getLogger(__name__)

PAUSE_BELOW = 512 * MIB
PROCEED_ABOVE = 768 * MIB
LOOK_SECONDS = 0.2


async def watch_disk(pool: Pool, machines: Machines) -> None:
    while True:
        free = await asyncio.to_thread(pool.free)
        low = free < (PROCEED_ABOVE if machines.held else PAUSE_BELOW)
        if low != machines.held:
            message = (
                "the disk is nearly full: machines are paused" if low else "machines run again"
            )
            log.warning(message, extra={"free": free})
        await machines.hold(low)
        await asyncio.sleep(LOOK_SECONDS)
