"""Starting the app's processes, and finding out why if they do not come to serve."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from previewer.config.project import Project
from previewer.deploy.diagnosis import Diagnosis
from previewer.deploy.health import Examine, Fault, Pause
from previewer.deploy.listeners import Listeners
from previewer.deploy.logs import RECENT, Log
from previewer.deploy.ssh import Session
from previewer.errors import PreviewerError
from previewer.guest import GUEST_HELPER, plain
from previewer.runloop.deadline import Deadline, DeployFailed

PORT_HELD = 3  # a status of the helper's `start`
ANSWER_TIME = timedelta(seconds=20)
SECOND_LOOK_SECONDS = 3
IDLE_TICKS = 30  # a tenth of one processor, for that long


@dataclass(frozen=True)
class Startup:
    guest: Session
    project: Project
    log: Log
    deadline: Deadline
    await_health: Callable[[Pause, Examine], None]
    # From a failure's message and the output behind it.
    diagnose: Callable[[str, str], Diagnosis]

    def run(self) -> None:
        try:
            self._supervise()
        except DeployFailed as failure:
            with suppress(PreviewerError):
                self.guest.run(f"{GUEST_HELPER} logs", self.log.output, self._patience())
            if isinstance(failure, _Explained):
                raise
            raise self.diagnose(failure.message, self.log.recent()).explain(failure) from None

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

            self.await_health(pause, lambda name, fault: self._examine(name, fault, pause))
            supervisor.end_input()
            if status := supervisor.wait(self.deadline):
                raise failure(status)

    def _examine(self, name: str, fault: Fault, pause: Pause) -> DeployFailed | None:
        if fault.status == 500:
            diagnosis = self.diagnose(fault.message, self._ask(f"logs {name}"))
            if diagnosis.lasting:
                return DeployFailed(fault.message)
        elif fault.closed:
            first, output = Listeners.parse(self._ask("listeners")), self._ask(f"logs {name}")
            if remedy := first.remedy(self.project, name, output):
                # It may open a debugger's port first, and be at work on the rest.
                pause(SECOND_LOOK_SECONDS)
                second = Listeners.parse(self._ask("listeners"))
                if second.addresses == first.addresses and second.ticks - first.ticks < IDLE_TICKS:
                    return _Explained(fault.message, remedy)
        return None

    def _ask(self, question: str) -> str:
        answer = bytearray()

        def hear(data: bytes) -> None:
            answer[:] = (answer + data)[-RECENT:]

        with suppress(DeployFailed):
            self.guest.run(f"exec {GUEST_HELPER} {question}", hear, self._patience())
        return plain(answer.decode(errors="replace"))

    def _patience(self) -> Deadline:
        return Deadline().within(ANSWER_TIME, "Reading the log", "")


class _Explained(DeployFailed):
    """Its cause is certain, whatever else the processes have printed."""
