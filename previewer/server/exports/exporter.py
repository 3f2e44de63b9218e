"""Running a database's own dump program, in a preview's machine or in a scratch machine."""

import io
import shlex
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from importlib.resources import files

from previewer.common.config.services import DATABASES
from previewer.common.errors import Conflict, NotFound, Unavailable
from previewer.common.guest import GUEST_HELPER, GUEST_USER
from previewer.common.terminal import plain
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.ssh import Output
from previewer.server.machines.launch import Instance, Launch, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import SCRATCH_PREFIX, Checkpoint, Preview, Release, new_id
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.runloop.threads import Threads

LONGEST = timedelta(hours=2)
ERROR_BYTES = 2000
# A resumed app's workers would go on changing the checkpoint's data.
_KILL_APP = 'for app in /run/service/app-*; do : >"$app/stopping" && s6-svc -Ok "$app"; done'


@dataclass(frozen=True, kw_only=True)
class Export:
    """One request for a dump."""

    preview: Preview
    # A service's name, a SQLite file's path, or "" for the only SQLite file.
    database: str
    output: Output
    is_cancelled: Callable[[], bool]


def choose_database(release: Release, asked: str | None) -> str:
    """Return the database to export: by default, the first among the services."""
    services = [each for each in release.project.machine.service_names if each in DATABASES]
    if asked in DATABASES and asked not in services:
        raise NotFound(f"The machine has no service {asked}.", "Leave --database out.")
    return asked or next(iter(services), "")


@dataclass(frozen=True, kw_only=True)
class Exporter:
    machines: Machines
    memory: Memory
    guests: Guests
    deploy_inputs: DeployInputs
    stopping: threading.Event
    threads: Threads = field(default_factory=lambda: Threads("exports", 8, each=2, waiting=0))

    def run(self, export: Export, checkpoint: Checkpoint | None) -> None:
        """Write the dump of a checkpoint, or else of the preview's machine, which must be awake."""
        deadline = Deadline(lambda: self.stopping.is_set() or export.is_cancelled())
        deadline = deadline.within(LONGEST, "The export", "Dump a part, with `previewer exec`.")
        try:
            if checkpoint:
                self._from_checkpoint(export, checkpoint, deadline)
            else:
                self._dump(export, Instance.of(export.preview), deadline)
        except Unwanted:
            raise Unavailable("The server is stopping.", "Try again in a moment.") from None

    def _from_checkpoint(self, export: Export, checkpoint: Checkpoint, deadline: Deadline) -> None:
        scratch = Scratch(
            id=f"{SCRATCH_PREFIX}{new_id()}",
            owner_id=export.preview.id,
            purpose="an export",
            # It is pinned, and has neither a build slot nor visitors.
            call_worker=lambda: None,
            may_evict=True,
        )
        with self.memory.pinned(scratch.id), self.machines.scratch(scratch) as machine:
            launch = Launch(
                machine=machine,
                project=checkpoint.release.project,
                snapshot_id=checkpoint.id,
                wait_for="services",
                serves=False,
            )
            if problem := self.machines.start(launch, deadline).problem:
                raise problem
            self._dump(export, machine, deadline, first=_KILL_APP)

    def _dump(
        self, export: Export, machine: Instance, deadline: Deadline, first: str = ":"
    ) -> None:
        # The program is sent each time, since a checkpoint may be older than this release.
        program = io.BytesIO(files(__package__).joinpath("write-dump").read_bytes())
        python = [GUEST_HELPER, "execute", "/usr/bin/python3", "-IS", "-", export.database]
        # A session mixes the two outputs, so errors wait in a file.
        errors, said = f"/run/export-{new_id()}", bytearray()
        command = shlex.join(["s6-setuidgid", GUEST_USER, *python])
        command = f"{{ {first}; }} >/dev/null 2>&1; {command} 2>{errors} && rm {errors}"

        def hear(data: bytes) -> None:
            said.extend(data[: ERROR_BYTES - len(said)])

        with self.guests.shell(machine, deadline) as guest:
            if guest.read(command, export.output, deadline, program):
                guest.run(f"cat {errors}; rm {errors}", hear, deadline)
                redact = self.deploy_inputs.redactor(export.preview)
                reason = redact(plain(said.decode(errors="replace"))).strip()
                raise Conflict(reason or "The dump's program was killed.")
