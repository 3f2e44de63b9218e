"""Waking, sleeping, restarting, restoring and halting a preview, with its gate and its record."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from previewer.common.config.settings import Settings
from previewer.common.errors import Conflict, NotFound, Unavailable
from previewer.common.protocol import Machine
from previewer.server import metrics
from previewer.server.deploy.health import NoAnswer
from previewer.server.deploy.processes import AppProcesses
from previewer.server.machines.backend import Backend
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.gates import Gates
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import ORPHAN_ORIGIN, Phase, Preview, Release, now
from previewer.server.previews import transitions
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.retention import moment
from previewer.server.previews.stamps import stamp_of
from previewer.server.runloop.deadline import Deadline, DeployFailed
from previewer.server.store import Store

DRAIN_SECONDS = 10
# A machine that stops by itself more often than this is not started again unasked.
RESTARTS = 3
RESTART_WINDOW = timedelta(minutes=10)


@dataclass(frozen=True, kw_only=True)
class Lifecycle:
    store: Store
    previews: PreviewRecords
    settings: Settings
    backend: Backend
    machines: Machines
    processes: AppProcesses
    gates: Gates
    memory: Memory
    firewall: Firewall
    stopping: threading.Event
    _restarts: dict[str, list[datetime]] = field(default_factory=dict)

    @metrics.WAKES.time()
    def serve(self, preview: Preview, machine: Machine) -> None:
        """Start the machine if need be, and open the gate."""
        id, status = preview.id, preview.status
        self.gates.hold(id)
        if machine.state == "running":
            self.machines.check(Instance.of(preview), machine)
        if machine.state == "stopped" and status.phase is Phase.RUNNING:
            self._check_restarts(id)
        if machine.stamp.revision != status.revision:
            self.backend.stamp(id, stamp_of(preview))
        if machine.state != "running":
            self._start(preview)
            if machine.state == "stopped":
                self._restarts.setdefault(id, []).append(now())
        if status.release and self.processes.has_moved(preview, status.release):
            self._give_new_urls(preview, status.release)
        if status.phase is Phase.BROKEN:
            self.previews.record(id, transitions.woke)
        self.gates.reopen(id)
        # This is recorded last, so that the waking request does not wait for the database's sync.
        if status.phase is Phase.ASLEEP:
            self.previews.record(id, transitions.woke)

    def sleep(self, preview: Preview) -> None:
        self.close_gate(preview.id)
        with suppress(NotFound):
            self.machines.sleep(preview.id)
        self.mark_asleep(preview)

    def restart(self, preview: Preview, release: Release, only: str | None) -> None:
        """Restart all of the preview's processes, or only the named one."""
        self.previews.record(
            preview.id, transitions.restarted, release.env if only else preview.env
        )
        # New requests wait. Shells stay open, so there is no drain.
        self.gates.hold(preview.id)
        with self.memory.pinned(preview.id):
            self.processes.restart(
                Instance.of(preview), release, self.while_wanted(preview.id), only
            )

    def mark_asleep(self, preview: Preview) -> None:
        self.gates.hold(preview.id)
        if preview.status.phase is Phase.RUNNING:
            self.previews.record(preview.id, transitions.slept)

    def note_crash(self, preview: Preview, machine: Machine) -> None:
        cause = "ran out of memory" if machine.out_of_memory else "stopped unexpectedly"
        notice = (
            f"Its machine {cause}, and starts again from its disk. As in a power cut, what was "
            "only in memory is lost, and so may be the writes of its last half minute. "
            f"This was noticed at {moment(now())}."
        )
        with self.store.transaction():
            self.previews.record(preview.id, transitions.crashed, notice)
            self.previews.add_event(preview.id, "crashed")

    def record_any_crash(self, preview: Preview) -> bool:
        """Record a crash of the machine if there was one, and return whether there was.

        Call this after a save or a move, which takes a dead machine's disk as it is.
        """
        machine = self.backend.machine(preview.id)
        was_up = preview.status.phase in (Phase.RUNNING, Phase.ASLEEP)
        if not (was_up and machine and machine.state == "stopped"):
            return False
        if not self.store.previews.get(preview.id).status.crashed:
            self.note_crash(preview, machine)
        return True

    def halt(self, preview: Preview, fault: str) -> None:
        """Cut the machine's power.

        Its disk stays, and can be saved or replaced without the guest.
        """
        self.mark_broken(preview, fault)
        self.gates.drain(preview.id, 0)
        self.machines.stop(preview.id)

    def mark_broken(self, preview: Preview, fault: str) -> None:
        self.gates.hold(preview.id)
        if self.store.previews.get(preview.id).status.phase in (Phase.RUNNING, Phase.ASLEEP):
            self.previews.record(preview.id, transitions.broke, fault)

    def load(
        self, preview: Preview, snapshot_id: str, release: Release, *, to_serve: bool = True
    ) -> str | None:
        """Replace the preview's machine with a snapshot, under the rules of that snapshot's commit.

        Return why the app is not healthy, if it is meant to serve and is not.
        """
        self.close_gate(preview.id)
        launch = Launch(
            machine=Instance.of(preview),
            project=release.project,
            snapshot_id=snapshot_id,
            wait_for="healthy app" if to_serve else "app",
            serves=False,
            on_memory_lost=partial(self._note_lost_memory, preview),
        )
        deadline = self.while_wanted(preview.id)
        launched = self.machines.start(launch, deadline)
        problem = launched.problem
        # An app that answers with an error is left alone, since that may be why it was saved.
        hangs = isinstance(problem, NoAnswer) and not launched.booted
        if hangs and preview.origin != ORPHAN_ORIGIN:
            try:
                with self.firewall.receiving(preview.id, release.project):
                    self.processes.restart(launch.machine, release, deadline)
                problem = None
            except (DeployFailed, Unavailable) as error:
                problem = error
        # An app may refuse its new host name until `serve` has restarted it.
        return str(problem) if problem and not self.processes.has_moved(preview, release) else None

    def close_gate(self, id: str) -> None:
        """End every request, and record what they did to the data before that is saved."""
        self.gates.hold(id)
        self.gates.drain(id, DRAIN_SECONDS)
        self.previews.note_use(id, self.gates.use(id))
        self.gates.forget_use(id)

    def while_wanted(self, id: str) -> Deadline:
        previews = self.store.previews
        return Deadline(
            lambda: self.stopping.is_set() or not previews.count(id=id, removed_at=None)
        )

    def forget(self, id: str) -> None:
        self.gates.forget(id)
        self.memory.note(id, 0)
        self._restarts.pop(id, None)

    def _check_restarts(self, id: str) -> None:
        recent = [at for at in self._restarts.pop(id, []) if at > now() - RESTART_WINDOW]
        if len(recent) >= RESTARTS:
            raise Conflict("It keeps stopping by itself.", "It may need more machine.memory.")
        self._restarts[id] = recent

    def _start(self, preview: Preview) -> None:
        release = preview.status.release
        launch = Launch(
            machine=Instance.of(preview),
            project=release.project if release else None,
            wait_for="app",
            on_memory_lost=partial(self._note_lost_memory, preview),
        )
        problem = self.machines.start(launch, self.while_wanted(preview.id)).problem
        if problem and release and not self.processes.has_moved(preview, release):
            # The data is intact, and a shell or a push can mend the app, so it is served anyway.
            fault = f"After the machine restarted: {problem}"
            self.previews.record(preview.id, transitions.found_unhealthy, fault)

    def _give_new_urls(self, preview: Preview, release: Release) -> None:
        """Restart the processes with their new URLs, as many apps refuse an unknown host name."""
        id, domain = preview.id, self.settings.domain(preview.isolated)
        try:
            self.restart(preview, release, None)
        except DeployFailed as error:
            problem = f"After its address changed: {error}"
            self.previews.record(id, transitions.found_unhealthy, problem)
        notice = (
            f"Its address is under {domain} now, so its processes were restarted. "
            "If a step has built the old address into the app, redeploy it."
        )
        with self.store.transaction():
            self.previews.record(id, transitions.started_under, domain)
            self.previews.record(id, transitions.noticed, notice)

    def _note_lost_memory(self, preview: Preview, reason: str) -> None:
        notice = (
            f"The machine's saved memory could not be used, so it started from its disk. {reason} "
            "Writes that had not reached the disk are lost."
        )
        self.previews.record(preview.id, transitions.noticed, notice)
