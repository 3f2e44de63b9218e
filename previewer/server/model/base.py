"""Warm bases, and the builders that make them."""

from datetime import datetime

from pydantic import Field

from previewer.common.runtimes import RuntimeName
from previewer.server.model.record import Record, now
from previewer.server.model.release import Release
from previewer.server.model.workload import Holdings, Workload


class Base(Record):
    """The default branch, deployed, seeded and frozen. Its snapshot has the same id."""

    origin: str
    isolated: bool
    runtime: RuntimeName
    release: Release
    holds: Holdings = frozenset()
    used_at: datetime = Field(default_factory=now)
    # When this base, or the first base that it descends from, was built from a new image.
    cold_at: datetime = Field(default_factory=now)


class Builder(Workload):
    """The workload that builds an origin's bases of one trust class. It never serves."""

    sha: str
    # Raised for each build that is wanted. `tried` is the generation of the last build that ended.
    generation: int = 1
    tried: int = 0
    error: str | None = None
    # Builds that have failed in a row, and when the next try is due, if one is. A build that the
    # server refused is no such failure.
    failures: int = 0
    retry_at: datetime | None = None
    egress: tuple[str, ...] | None = None
    # The hosts that its last build was refused. The guest chose these names.
    blocked: tuple[str, ...] = ()
    active_at: datetime = Field(default_factory=now)
    removed_at: datetime | None = None
    gone: bool = False

    @property
    def wanted_sha(self) -> str:
        return self.sha

    @property
    def egress_override(self) -> tuple[str, ...] | None:
        return self.egress

    @property
    def settled(self) -> bool:
        return self.tried == self.generation

    @property
    def was_refused(self) -> bool:
        return self.error is not None and not self.failures
