"""What a feature adds to the server. Its `install(core)` returns one of these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from previewer.server.runloop.loop import Job
from previewer.server.runloop.queue import GiveUp, Handle, WorkQueue
from previewer.server.web.dashboard.sections import Section
from previewer.server.web.operations import Gauge
from previewer.server.web.routing import Parts, Route

# How often the node is compared with the database, and so how often others look at machines.
MACHINE_SWEEP = timedelta(seconds=10)
# How often a queue's keys that were given up get one more try.
SECOND_CHANCE = timedelta(minutes=1)
# How often what has had its time is deleted.
COLLECTION = timedelta(hours=1)


class Worker(NamedTuple):
    queue: WorkQueue
    handle: Handle
    give_up: GiveUp | None = None


class Timer(NamedTuple):
    """A job that runs at the server's start, and then at each interval."""

    interval: timedelta
    job: Job


@dataclass(frozen=True, kw_only=True)
class Feature:
    # Jobs that run once, before any feature's worker or timer starts.
    on_start: Sequence[Job] = ()
    workers: Sequence[Worker] = ()
    timers: Sequence[Timer] = ()
    # Routes under /api/v1.
    api: Sequence[Route] = ()
    # The dashboard's pages, for those who are logged in and for anyone.
    pages: Sequence[Route] = ()
    open_pages: Sequence[Route] = ()
    # Routes for other programs, which check their callers themselves.
    endpoints: Sequence[Route] = ()
    sections: Sequence[Section] = ()
    gauges: Sequence[Gauge] = ()
    # What handlers can ask for, by type.
    parts: Parts = field(default_factory=dict)

    def merge(self, other: "Feature") -> "Feature":
        """Return a feature with all that this one has, and then all that the other has."""
        lists = {name: [*each, *vars(other)[name]] for name, each in vars(self).items()}
        return Feature(**{**lists, "parts": {**self.parts, **other.parts}})  # type: ignore[arg-type]
