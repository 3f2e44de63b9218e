"""Running a tool on a thread, with reports of progress, until it ends or its call is cancelled."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# Clients give a call up after a minute without progress, and may then make it again.
PROGRESS_SECONDS = 5.0
_cancelled = ContextVar[threading.Event | None]("cancelled", default=None)


class Cancelled(Exception):
    """The end of a tool whose result nobody waits for."""


def is_cancelled() -> bool:
    """Whether the call that this thread serves has been cancelled."""
    return (event := _cancelled.get()) is not None and event.is_set()


def check_cancelled() -> None:
    if is_cancelled():
        raise Cancelled


async def run_call(tool: Callable[[], T], report: Callable[[float], Awaitable[None]]) -> T:
    """Run the tool. `report` gets the seconds so far, every few seconds."""
    began, cancelled = time.monotonic(), threading.Event()
    _cancelled.set(cancelled)
    work = asyncio.create_task(asyncio.to_thread(tool))
    try:
        while not (await asyncio.wait([work], timeout=PROGRESS_SECONDS))[0]:
            await report(round(time.monotonic() - began, 1))
        return work.result()
    finally:
        cancelled.set()
        work.cancel()
