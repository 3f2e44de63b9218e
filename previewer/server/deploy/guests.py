"""All that the server does inside a machine. The simulation puts its own guests here."""

import io
import re
import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from previewer.common.config.project import FILE_NAME, MAX_BYTES, Project, parse_project
from previewer.common.config.settings import Settings
from previewer.common.errors import Invalid
from previewer.common.guest import GUEST_CHECKOUT, GUEST_HELPER
from previewer.server.deploy.bundle import HOME, UNPACK, write_bundle
from previewer.server.deploy.context import DeployContext
from previewer.server.deploy.dump import Dump
from previewer.server.deploy.health import await_answer, await_health, status_of
from previewer.server.deploy.logs import Log
from previewer.server.deploy.plan import Plan
from previewer.server.deploy.progress import Progress
from previewer.server.deploy.rollout import HELPER_TIME, Rollout
from previewer.server.deploy.ssh import Session, connect
from previewer.server.deploy.startup import Startup, await_services
from previewer.server.deploy.step_snapshots import StepSnapshots
from previewer.server.machines.backend import Backend
from previewer.server.machines.firewall import StepNetwork
from previewer.server.machines.launch import Instance
from previewer.server.model import Release
from previewer.server.runloop.deadline import Deadline, DeployFailed
from previewer.server.store.keyfile import guest_authority

_ADD_LINES = f"""cd {HOME}/release && new=$(grep -vxFf env) && echo "$new" >>env"""


@dataclass(frozen=True)
class Guests:
    settings: Settings
    backend: Backend

    def roll_out(
        self,
        machine: Instance,
        plan: Plan,
        progress: Progress,
        deadline: Deadline,
        *,
        step_network: StepNetwork,
        dump: Dump | None = None,
        snapshots: StepSnapshots | None = None,
        session: Session | None = None,
    ) -> Release:
        return Rollout(
            settings=self.settings,
            backend=self.backend,
            machine=machine,
            plan=plan,
            progress=progress,
            deadline=deadline,
            step_network=step_network,
            dump=dump,
            snapshots=snapshots,
            session=session,
        ).run()

    def restart(self, machine: Instance, plan: Plan, log: Log, deadline: Deadline) -> None:
        """Start processes anew, with the plan's variables."""
        bundle = io.BytesIO()
        write_bundle(plan, None, guest_authority(self.settings.state_dir).certificate, bundle)
        bundle.seek(0)
        patience = deadline.within(HELPER_TIME, "Stopping the processes", "Redeploy it.")
        with connect(self.backend, machine, deadline) as guest:
            if guest.run(f"{UNPACK} && exec {GUEST_HELPER} stop", log.output, patience, bundle):
                raise DeployFailed("The processes could not be stopped.", "Redeploy it.")
            Startup(
                DeployContext(self.settings, self.backend, machine, plan, log), guest, patience
            ).run()

    def add_variables(
        self, machine: Instance, variables: Mapping[str, str], deadline: Deadline
    ) -> None:
        """Add variables for whatever starts in the guest from now on.

        The next deploy or restart writes the file of variables anew.
        """
        lines = "".join(
            f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()
        )
        with connect(self.backend, machine, deadline) as guest:
            guest.run(_ADD_LINES, lambda output: None, deadline, io.BytesIO(lines.encode()))

    def await_services(self, machine: Instance, deadline: Deadline) -> None:
        with connect(self.backend, machine, deadline) as guest:
            await_services(guest, lambda output: None, deadline)

    def await_health(self, machine: Instance, project: Project, deadline: Deadline) -> None:
        await_health(self.settings, self.backend, machine, project, deadline)

    def await_answer(self, machine: Instance, project: Project, deadline: Deadline) -> None:
        """Wait until the app stops dropping requests.

        Unlike `await_health`, this does not wait for an app that is down or failing.
        """
        await_answer(self.settings, self.backend, machine, project, deadline)

    def status_of(
        self, machine: Instance, project: Project, url: str, deadline: Deadline
    ) -> int | None:
        return status_of(self.settings, self.backend, machine, project, url, deadline)

    def shell(self, machine: Instance, deadline: Deadline) -> AbstractContextManager[Session]:
        """Return a connection on which a feature can run programs of its own, as root."""
        return connect(self.backend, machine, deadline)

    def read_checkout(self, machine: Instance, deadline: Deadline) -> tuple[str, Project] | None:
        """Return the commit and project that the guest says it holds, or None if invalid."""
        answer = bytearray()

        def hear(data: bytes) -> None:
            answer.extend(data[: MAX_BYTES + 100 - len(answer)])

        command = (
            f"cd {GUEST_CHECKOUT} && git -c safe.directory='*' rev-parse HEAD && cat {FILE_NAME}"
        )
        with connect(self.backend, machine, deadline) as guest:
            guest.run(command, hear, deadline)
        sha, _, content = bytes(answer).partition(b"\n")
        with suppress(Invalid):
            if re.fullmatch(rb"[0-9a-f]{40}", sha):
                return sha.decode(), parse_project(content)
        return None
