"""Starting the app's processes, and finding out why if they do not come to serve."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from previewer.common.errors import PreviewerError
from previewer.common.guest import GUEST_HELPER
from previewer.common.terminal import plain
from previewer.server.deploy.context import ANSWER_TIME, DeployContext
from previewer.server.deploy.diagnosis import Diagnosis
from previewer.server.deploy.health import Fault, Pause, await_health
from previewer.server.deploy.listeners import Listeners
from previewer.server.deploy.logs import RECENT
from previewer.server.deploy.ssh import Output, Session
from previewer.server.runloop.deadline import Deadline, DeployFailed

PORT_HELD = 3  # a status of the helper's `start`
SERVICE_TIME = timedelta(minutes=3)
SECOND_LOOK_SECONDS = 3
IDLE_TICKS = 30  # a tenth of one processor, for SECOND_LOOK_SECONDS


def await_services(guest: Session, output: Output, deadline: Deadline) -> None:
    hint = "Its log is in /var/log in the machine. It may need more machine.memory."
    deadline = deadline.within(SERVICE_TIME, "Starting a service", hint)
    if guest.run(f"exec {GUEST_HELPER} await_services", output, deadline):
        raise DeployFailed("A service did not start.", hint)


@dataclass(frozen=True)
class Startup:
    context: DeployContext
    guest: Session
    deadline: Deadline

    def run(self) -> None:
        try:
            self._supervise()
        except DeployFailed as failure:
            with suppress(PreviewerError):
                self.guest.run(
                    f"{GUEST_HELPER} logs_of_release",
                    self.context.log.output,
                    self._answer_deadline(),
                )
            if isinstance(failure, _Explained):
                raise
            raise self._diagnose(failure.message, self.context.log.recent()).explain(
                failure
            ) from None

    def _supervise(self) -> None:
        verdict = bytearray()

        def hear(data: bytes) -> None:
            verdict[:] = (verdict + data)[-300:]

        def failure(status: int) -> DeployFailed:
            reason = plain(verdict.decode(errors="replace")).strip()
            if status == PORT_HELD:
                return _Explained(f"{reason}.", "Stop that, or give the process another port.")
            return DeployFailed(f"A process does not stay up: {reason}.")

        with self.guest.start(f"exec {GUEST_HELPER} start", hear) as supervisor:

            def pause(seconds: float) -> None:
                if (status := supervisor.poll(seconds)) is not None:
                    raise failure(status)

            context = self.context
            await_health(
                context.settings,
                context.backend,
                context.machine,
                context.plan.project,
                self.deadline,
                pause,
                lambda name, fault: self._examine(name, fault, pause),
            )
            supervisor.end_input()
            if status := supervisor.wait(self.deadline):
                raise failure(status)

    def _examine(self, name: str, fault: Fault, pause: Pause) -> DeployFailed | None:
        if fault.status == 500:
            diagnosis = self._diagnose(fault.message, self._ask(f"logs {name}"))
            if diagnosis.lasting:
                return DeployFailed(fault.message)
        elif fault.closed:
            first, output = Listeners.parse(self._ask("listeners")), self._ask(f"logs {name}")
            if remedy := first.remedy(self.context.plan.project, name, output):
                # The process may open a debugger's port first, and still be starting.
                pause(SECOND_LOOK_SECONDS)
                second = Listeners.parse(self._ask("listeners"))
                if second.addresses == first.addresses and second.ticks - first.ticks < IDLE_TICKS:
                    return _Explained(fault.message, remedy)
        return None

    def _diagnose(self, message: str, output: str) -> Diagnosis:
        processes = self.context.plan.project.processes.values()
        env = {name: value for each in processes for name, value in each.env.items()}
        return self.context.diagnose(self.guest, env, message, output)

    def _ask(self, question: str) -> str:
        answer = bytearray()

        def hear(data: bytes) -> None:
            answer[:] = (answer + data)[-RECENT:]

        with suppress(DeployFailed):
            self.guest.run(f"exec {GUEST_HELPER} {question}", hear, self._answer_deadline())
        return plain(answer.decode(errors="replace"))

    def _answer_deadline(self) -> Deadline:
        return Deadline().within(ANSWER_TIME, "Reading the log", "")


class _Explained(DeployFailed):
    """A failure whose cause is certain, whatever else the processes have printed."""
