"""Gathering what is known of a machine, so that a failure in it can be explained."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.common.protocol import Machine
from previewer.common.runtimes import has
from previewer.server.deploy.diagnosis import Diagnosis, diagnose
from previewer.server.deploy.logs import Log
from previewer.server.deploy.plan import Plan
from previewer.server.deploy.remedies import Circumstances
from previewer.server.deploy.ssh import Session
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance
from previewer.server.runloop.deadline import Deadline

ANSWER_TIME = timedelta(seconds=20)


@dataclass(frozen=True)
class DeployContext:
    """A machine, and the plan that is being carried out on it."""

    settings: Settings
    backend: Backend
    machine: Instance
    plan: Plan
    log: Log

    def diagnose(
        self, guest: Session, env: Mapping[str, str], message: str, output: str
    ) -> Diagnosis:
        machine, reveals = None, self.log.redact.reveals
        with suppress(PreviewerError):
            machine = self.backend.machine(self.machine.id)
        blocked, private = (machine.blocked, machine.private) if machine else ((), ())
        circumstances = Circumstances(
            self.plan.project,
            self.settings.limits,
            isolated=self.machine.owner.isolated,
            variables={name for name, value in {**self.plan.variables, **env}.items() if value},
            blocked=[host for host in blocked if not reveals(host)],
            private=[host for host in private if not reveals(host)],
            egress_is_overridden=self.machine.owner.egress_override is not None,
            files=self.plan.files,
            killed_for_memory=cache(
                lambda: bool(machine and has_killed_for_memory(machine, guest))
            ),
        )
        return diagnose(message, output, circumstances)


def has_killed_for_memory(machine: Machine, guest: Session) -> bool:
    """Whether a process of the machine was killed for lack of memory since it booted."""
    if machine.out_of_memory or machine.oom_kills:
        return True
    if not has(machine.runtime, "own kernel"):  # its /proc/vmstat counts the whole host's kills
        return False
    deadline = Deadline().within(ANSWER_TIME, "Asking the kernel", "")
    with suppress(PreviewerError):
        return guest.run("grep -qs '^oom_kill [1-9]' /proc/vmstat", lambda _: None, deadline) == 0
    return False
