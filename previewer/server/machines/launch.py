"""The values with which a caller tells `Machines` what to start, and learns how that went."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from previewer.common.config.project import Project
from previewer.common.errors import PreviewerError
from previewer.common.protocol import Machine, Stamp
from previewer.common.runtimes import has
from previewer.server.model import Workload

# What a start waits for. After a boot, "app" and "healthy app" both wait for the health check.
# After a resume, "app" leaves alone an app that is failing, as it was when it was saved.
Readiness = Literal["guest", "services", "app", "healthy app"]


@dataclass(frozen=True)
class Instance:
    """A machine's id, and the workload whose name, keys, trust and variables the machine has."""

    id: str
    owner: Workload

    @classmethod
    def of(cls, owner: Workload) -> "Instance":
        """Return a workload's own machine."""
        return cls(owner.id, owner)


@dataclass(frozen=True, kw_only=True)
class Scratch:
    """A throwaway machine, as a rule a preview's. It outlasts no server."""

    # The id begins with SCRATCH_PREFIX.
    id: str
    owner_id: str
    # The owner of a machine that is no preview's. That machine reaches not even its own URLs.
    unrecorded_owner: Workload | None = None
    # What the build queue calls the machine, such as "a comparison".
    purpose: str
    # Called when it gets a build slot, when a visitor waits, and when its memory is wanted.
    call_worker: Callable[[], None]
    # Whether other previews may be put to sleep to make room for it.
    may_evict: bool = False
    # Whether its memory counts as free, so that it must end when anything else takes that.
    borrows: bool = False
    # Whether a deploy's steps in it get the network that they would get in its owner's machine.
    steps_have_network: bool = False
    # Whether it has its owner's network at all other times. If not, it then has none.
    has_network: bool = False
    # Whether its end would spoil work, so that it gives up its memory only after all previews.
    gives_way_last: bool = False
    # The limited token against whose number of machines it counts.
    token_id: str | None = None
    # Whether it runs only a browser, which reaches the hosts that its owner may, with no secrets.
    is_browser: bool = False


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A request to start a machine."""

    machine: Instance
    # The project that gives the machine's size, rules and health checks. None if it has none.
    project: Project | None
    # The snapshot that replaces the machine. With None, the machine wakes or boots as it is.
    snapshot_id: str | None = None
    # Whether the snapshot is another workload's, so that the machine needs its owner's keys.
    clone: bool = False
    # The stamp that a clone starts with.
    stamp: Stamp = field(default_factory=Stamp)
    # A running clone of the snapshot, with the owner's keys, that is to become the machine.
    spare: str | None = None
    wait_for: Readiness = "guest"
    # Whether visitors are to reach the machine. If not, a fork's machine needs no domain.
    serves: bool = True
    # Called with the reason if the machine had to boot. It precedes the wait, which may be
    # cancelled.
    on_memory_lost: Callable[[str], object] = lambda reason: None


@dataclass(frozen=True)
class Launched:
    """The result of a machine's start."""

    machine: Machine
    # Whether the machine started from its disk, and not from saved memory.
    booted: bool
    # Why the machine is not as ready as was asked. It runs regardless.
    problem: PreviewerError | None
    # Whether the machine is the spare that the launch named.
    was_spare: bool = False
    # Why its saved memory could not be loaded, if it had any.
    load_error: str | None = None

    @property
    def lost_memory(self) -> bool:
        """Whether the machine booted, although its runtime usually resumes from saved memory."""
        return self.booted and has(self.machine.runtime, "saved memory")
