"""Carrying out a plan on a running machine: send the commit, run the steps, start the app."""

import shlex
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import IO

from previewer.common.config.project import MIGRATE, SEED
from previewer.common.config.settings import Settings
from previewer.common.guest import GUEST_CHECKOUT, GUEST_HELPER
from previewer.common.protocol import MIB
from previewer.server.deploy.bundle import UNPACK, write_bundle
from previewer.server.deploy.chain import may_rely_on_edits
from previewer.server.deploy.context import DeployContext
from previewer.server.deploy.dump import Dump
from previewer.server.deploy.plan import Plan, PlannedStep
from previewer.server.deploy.progress import Progress
from previewer.server.deploy.ssh import Session, connect
from previewer.server.deploy.startup import Startup, await_services
from previewer.server.deploy.step_snapshots import StepSnapshots
from previewer.server.machines.backend import Backend
from previewer.server.machines.firewall import StepNetwork
from previewer.server.machines.launch import Instance
from previewer.server.model import Release
from previewer.server.runloop.deadline import Deadline, DeployFailed
from previewer.server.store.keyfile import guest_authority

START = "start the app"
HELPER_TIME = timedelta(minutes=10)
SERVICES_NEEDED = 75  # a status of the helper's `receive`
SLOWEST_SEND = MIB // 2  # bytes per second


@dataclass(frozen=True, kw_only=True)
class Rollout:
    settings: Settings
    backend: Backend
    machine: Instance
    plan: Plan
    progress: Progress
    deadline: Deadline
    step_network: StepNetwork
    dump: Dump | None
    # None for a deploy that takes no step snapshots.
    snapshots: StepSnapshots | None
    # A connection to the machine that is open already.
    session: Session | None

    def run(self) -> Release:
        step_keys = dict(self.plan.release.step_keys)
        with ExitStack() as connection:
            with self.progress.step("send the commit"):
                guest, status = self._send(connection)
            if status == SERVICES_NEEDED:
                with self.progress.step("start the services"):
                    await_services(guest, self.progress.log.output, self.deadline)
            for each in self.plan.steps:
                if each.skip:
                    self.progress.skip(each.name)
                    continue
                dump = self.dump if each.name == SEED else None
                with (
                    self._with_dump(guest, dump),
                    self.progress.step(each.name),
                    self.step_network(each.name),
                ):
                    self._run_step(guest, each)
                    if self._wrote_per_clone_values(guest, each):
                        del step_keys[each.name]
                if self.snapshots and self._prepare_snapshot(self.snapshots, guest, each):
                    # An open connection would linger in the snapshot, and may not survive the
                    # capture.
                    connection.close()
                    self.snapshots.take(self.plan, each.name, step_keys)
                    guest = connection.enter_context(
                        connect(self.backend, self.machine, self.deadline)
                    )
            for name in sorted(self.plan.spared):
                self.progress.log.say(f"{name} is left running, as nothing it watches has changed")
            with self.progress.step(START):
                Startup(self._context, guest, self.deadline).run()
            if self.plan.per_clone_values:
                # Clones start their own processes, which then share no random state.
                self._run_helper(guest, "stop")
        return self.plan.release.model_copy(update={"step_keys": step_keys})

    def _run_helper(self, guest: Session, *arguments: str) -> int:
        deadline = self.deadline.within(HELPER_TIME, "Preparing the machine", "Push again.")
        command = shlex.join(["exec", GUEST_HELPER, *arguments])
        return guest.run(command, self.progress.log.output, deadline)

    def _prepare_snapshot(
        self, snapshots: StepSnapshots, guest: Session, each: PlannedStep
    ) -> bool:
        """Ready the guest for a snapshot after this step. Return whether to take one."""
        if not snapshots.is_due(self.progress.last_seconds):
            return False
        compare = ("as_user", "git", "-C", GUEST_CHECKOUT, "diff", "--quiet", "HEAD", "--")
        if may_rely_on_edits(self.plan, each.name) and self._run_helper(guest, *compare):
            snapshots.stop("A step has edited tracked files, which a checkout would undo.")
            return False
        # Record the steps' daemons, so that a deploy which resumes here does not kill them.
        return self._run_helper(guest, "note_step_daemons") == 0

    def _wrote_per_clone_values(self, guest: Session, each: PlannedStep) -> bool:
        """Whether a base's step wrote the builder's name or secret, so that each clone must run it.

        An example is a front end that holds its URL, in a step that does not say so in watch_env.
        """
        if not (self.plan.per_clone_values and each.step.watch) or each.name in (MIGRATE, SEED):
            return False
        if baked := self._run_helper(guest, "step_wrote", *self.plan.per_clone_values) == 0:
            self.progress.log.say(
                f"{each.name} wrote the preview's address or secret, so each clone will run it"
            )
        return baked

    def _send(self, connection: ExitStack) -> tuple[Session, int]:
        """Log in and check the commit out. Return the session and the helper's status."""
        known = self.plan.previous
        if known and known.project.source != self.plan.project.source:
            known = None
        with tempfile.TemporaryFile() as bundle:
            with ThreadPoolExecutor(1) as packer:
                packing = packer.submit(self._pack, known, bundle)
                guest = self._log_in(connection)
            packing.result()
            status = self._send_pack(guest, bundle)
        if known and status not in (0, SERVICES_NEEDED):
            # Someone with a shell may have removed the objects that a partial pack builds on.
            with tempfile.TemporaryFile() as bundle:
                self._pack(None, bundle)
                status = self._send_pack(guest, bundle)
        if status not in (0, SERVICES_NEEDED):
            raise DeployFailed(
                "The commit could not be checked out in the machine.",
                "The deploy's log has the reason.",
            )
        return guest, status

    def _log_in(self, connection: ExitStack) -> Session:
        if not (self.session and self.session.is_open):
            return connection.enter_context(connect(self.backend, self.machine, self.deadline))
        self.session.limit_to(self.deadline)
        return connection.enter_context(closing(self.session))

    def _pack(self, known: Release | None, bundle: IO[bytes]) -> None:
        write_bundle(self.plan, known, guest_authority(self.settings.state_dir).certificate, bundle)

    def _send_pack(self, guest: Session, bundle: IO[bytes]) -> int:
        patience = HELPER_TIME + timedelta(seconds=bundle.tell() // SLOWEST_SEND)
        bundle.seek(0)
        command = f"{UNPACK} && exec {GUEST_HELPER} receive"
        deadline = self.deadline.within(patience, "Sending the commit", "Redeploy it.")
        return guest.run(command, self.progress.log.output, deadline, bundle)

    @contextmanager
    def _with_dump(self, guest: Session, dump: Dump | None) -> Iterator[None]:
        if dump is None:
            yield
            return
        path = shlex.quote(dump.guest_path)
        try:
            with self.progress.step("send the dump"), dump.file.open("rb") as file:
                command = f"install -D -m 644 /dev/stdin {path}"
                if guest.run(command, self.progress.log.output, self.deadline, file):
                    raise DeployFailed(
                        "The dump does not fit in the machine.", "Raise machine.disk."
                    )
        except OSError as error:
            hint = "The operator names it in [dumps]."
            raise DeployFailed(f"The dump cannot be read: {error.strerror}.", hint) from error
        yield
        guest.run(f"rm -f {path}", self.progress.log.output, self.deadline)

    def _run_step(self, guest: Session, each: PlannedStep) -> None:
        deadline = self.deadline.within(
            each.step.timeout, f"The step {each.name}", "If it is only slow, raise its timeout."
        )
        command = shlex.join(["exec", GUEST_HELPER, "step", each.name])
        try:
            if status := guest.run(command, self.progress.log.output, deadline):
                raise DeployFailed(f"The step {each.name} exited with status {status}.")
        except DeployFailed as failure:
            output = self.progress.log.recent()
            diagnosis = self._context.diagnose(guest, each.step.env, failure.message, output)
            raise diagnosis.explain(failure) from None

    @property
    def _context(self) -> DeployContext:
        return DeployContext(
            self.settings, self.backend, self.machine, self.plan, self.progress.log
        )
