"""The scratch machines in which browsers run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from previewer.common.config.project import Machine, Process, Project
from previewer.common.config.settings import Settings
from previewer.common.guest import BROWSER_IMAGE
from previewer.common.protocol import GIB
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.login_command import LoginCommands
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.launch import Launch, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import SCRATCH_PREFIX, Workload, new_id
from previewer.server.runloop.deadline import Deadline
from previewer.server.tours.browser import Browser, start_browser

CPUS, MEMORY, DISK = 2, GIB, 2 * GIB


@dataclass(frozen=True, kw_only=True)
class Browsers:
    settings: Settings
    backend: Backend
    boundary: Boundary
    machines: Machines
    memory: Memory
    guests: Guests
    logins: LoginCommands

    def prepare(self, owner: Workload, check: Callable[[], None]) -> str:
        """Return the snapshot of a browser's new machine. The first call builds its image."""
        project = self._project()
        runtime = self.boundary.runtime_for_new(owner, project)
        return self.backend.template(project.machine.shape, lambda _: check(), runtime).id

    @contextmanager
    def open(
        self, owner: Workload, deadline: Deadline, *, may_evict: bool = False
    ) -> Iterator[Browser]:
        """Yield a browser that has the owner's trust, and reaches the hosts that it may."""
        scratch = Scratch(
            id=f"{SCRATCH_PREFIX}browser-{new_id()}",
            owner_id=owner.id,
            purpose="a browser",
            # Its user checks the deadline all the time.
            call_worker=lambda: None,
            may_evict=may_evict,
            is_browser=True,
        )
        is_unwanted = deadline.cancelled
        deadline = replace(
            deadline, cancelled=lambda: is_unwanted() or self.memory.must_sleep(scratch.id)
        )
        template, project = self.prepare(owner, deadline.check), self._project()
        with self.machines.scratch(scratch) as machine:
            launch = Launch(
                machine=machine, project=project, snapshot_id=template, clone=True, serves=False
            )
            self.machines.start(launch, deadline)
            with start_browser(self.guests, self.logins, machine, deadline) as browser:
                yield browser

    def _project(self) -> Project:
        machine = Machine(
            image=BROWSER_IMAGE, cpus=min(CPUS, self.settings.limits.cpus), memory=MEMORY, disk=DISK
        )
        return Project(machine=machine, processes={"none": Process(port=8000)})
