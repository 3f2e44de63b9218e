"""The scratch machine that gets the real rows. It has no network, and no repository's code."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from io import BufferedReader
from pathlib import Path

from previewer.common.config.project import Machine, Process, Project
from previewer.common.config.settings import Limits
from previewer.common.config.units import format_size
from previewer.common.errors import Invalid
from previewer.common.protocol import GIB
from previewer.server.deploy.guests import Guests
from previewer.server.dumps.session import MaskerSession
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.keys import new_keys
from previewer.server.machines.launch import Launch, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import SCRATCH_PREFIX, Workload, new_id
from previewer.server.model.origin import EMPTY_ORIGIN
from previewer.server.runloop.deadline import Deadline

LONGEST = timedelta(hours=6)
# One processor masks while the other loads the result.
CPUS, MEMORY = 2, GIB


@dataclass(frozen=True, kw_only=True)
class MaskingMachines:
    limits: Limits
    backend: Backend
    boundary: Boundary
    machines: Machines
    memory: Memory
    guests: Guests
    stopping: threading.Event

    def open_dump(self, path: Path) -> BufferedReader:
        """Open a dump, or say why no machine can be given it."""
        try:
            if not path.stat().st_size or not path.is_file():
                hint = "Name a dump's file. Pack a dump that is a folder with tar."
                raise Invalid(f"The dump {path.name} is empty, or is not a file.", hint)
            if path.stat().st_size > self.limits.disk:
                limit = format_size(self.limits.disk)
                raise Invalid(f"The dump {path.name} is over {limit}.", "Raise limits.disk.")
            return path.open("rb")
        except OSError as error:
            hint = "It must be on the server's host, where the server's user can read it."
            raise Invalid(f"The dump {path.name} cannot be read: {error.strerror}.", hint) from None

    @contextmanager
    def session(self, is_cancelled: Callable[[], bool]) -> Iterator[MaskerSession]:
        """Yield the masker in a new machine. That is never saved, and is removed afterwards."""
        deadline = Deadline(lambda: self.stopping.is_set() or is_cancelled())
        deadline = deadline.within(LONGEST, "Masking", "Dump fewer rows.")
        owner = Workload(
            id=f"{SCRATCH_PREFIX}mask-{new_id()}",
            name="masking",
            origin=EMPTY_ORIGIN,
            keys=new_keys(),
            provenance="default_branch",
            isolated=False,
        )
        # It takes no build slot, since the deploys that wait for it may hold them all.
        scratch = Scratch(
            id=owner.id,
            owner_id=owner.id,
            unrecorded_owner=owner,
            purpose="masking a dump",
            call_worker=lambda: None,
            may_evict=True,
        )
        project = self._project()
        runtime = self.boundary.runtime_for_new(owner, project)
        template = self.backend.template(project.machine.shape, lambda _: deadline.check(), runtime)
        with self.memory.pinned(owner.id), self.machines.scratch(scratch) as machine:
            launch = Launch(
                machine=machine, project=project, snapshot_id=template.id, clone=True, serves=False
            )
            self.machines.start(launch, deadline)
            with self.guests.shell(machine, deadline) as guest:
                yield MaskerSession(lambda run, out, given: guest.read(run, out, deadline, given))

    def _project(self) -> Project:
        limits = self.limits
        machine = Machine(
            cpus=min(CPUS, limits.cpus), memory=min(MEMORY, limits.memory), disk=limits.disk
        )
        return Project(machine=machine, processes={"none": Process(port=8000)})
