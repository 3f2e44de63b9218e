"""Taking each action that `decide.py` names, and what happens when one has failed too often."""

import time
from dataclasses import dataclass

from previewer.common.errors import explain
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.outcome import Interrupted
from previewer.server.machines.backend import Backend
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.gates import Gates
from previewer.server.machines.machines import Machines
from previewer.server.model import ORPHAN_ORIGIN, Phase, now
from previewer.server.previews import transitions
from previewer.server.previews.adoption import Adoption
from previewer.server.previews.commands import CommandRunner
from previewer.server.previews.decide import Action, Situation
from previewer.server.previews.deploys import DeployRunner
from previewer.server.previews.freezing import Freezing
from previewer.server.previews.lifecycle import Lifecycle
from previewer.server.previews.outages import Outages
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.shelving import Shelving
from previewer.server.previews.stamps import stamp_of
from previewer.server.previews.teardown import Teardown
from previewer.server.previews.waiting import WaitingData


@dataclass(frozen=True, kw_only=True)
class ActionRunner:
    previews: PreviewRecords
    backend: Backend
    machines: Machines
    gates: Gates
    firewall: Firewall
    lifecycle: Lifecycle
    deploys: DeployRunner
    commands: CommandRunner
    shelving: Shelving
    waiting: WaitingData
    teardown: Teardown
    freezing: Freezing
    adoption: Adoption
    outages: Outages
    deploy_inputs: DeployInputs

    def take(self, action: Action, situation: Situation) -> None:
        preview, machine, command = situation.preview, situation.machine, situation.next_command
        match action:
            case Action.TEAR_DOWN:
                self.teardown.tear_down(preview)
            case Action.FREEZE:
                self.freezing.freeze(preview)
            case Action.THAW:
                self.freezing.thaw(preview, machine)
            case Action.SET_EGRESS:
                self.firewall.apply(preview.id)
            case Action.HALT:
                fault = "It was stopped, because its egress rules could not be set."
                self.lifecycle.halt(preview, situation.obstacle or fault)
            case Action.ROLL_BACK if situation.unfinished:
                self.deploys.roll_back(preview, situation.unfinished)
            case Action.FORGET_MACHINE:
                self.teardown.forget_machine(preview)
            case Action.NOTE_CRASH if machine:
                self.lifecycle.note_crash(preview, machine)
            case Action.MOVE:
                self.outages.move(preview)
            case Action.DEPLOY if preview.origin == ORPHAN_ORIGIN:
                self.adoption.run(preview, command)
            case Action.DEPLOY:
                if isinstance(outcome := self.deploys.run(preview, command), Interrupted):
                    time.sleep(outcome.pause.total_seconds())
            case Action.RUN_COMMAND if command:
                self.commands.execute(preview, machine, command)
            case Action.SERVE if machine:
                self.lifecycle.serve(preview, machine)
                if preview.status.phase is Phase.ASLEEP:
                    self.previews.add_event(preview.id, "woken")
            case Action.SLEEP:
                forced = situation.evicted or not situation.gate_open
                if forced or self.gates.hold_if_idle(preview.id, preview.active_at):
                    self.lifecycle.sleep(preview)
                    if preview.status.phase is Phase.RUNNING and not situation.lacks_domain:
                        self.previews.add_event(
                            preview.id, "evicted" if situation.evicted else "idle"
                        )
            case Action.MARK_ASLEEP:
                self.lifecycle.mark_asleep(preview)
            case Action.SHELVE:
                self.shelving.shelve(preview)
            case Action.PURGE:
                self.waiting.purge(preview)
            case Action.DROP_MACHINE:
                self.machines.remove(preview.id)
            case Action.REFUSE_VISITORS:
                self.gates.refuse(preview.id)
            case Action.STAMP:
                self.backend.stamp(preview.id, stamp_of(preview))
            case Action.COLLECT:
                self.teardown.collect(preview)
            case _:
                raise AssertionError(f"{action} does not fit {preview.status.phase}")

    def give_up(
        self, action: Action, situation: Situation, error: Exception, *, again: bool
    ) -> None:
        """Record that an action has failed too often.

        Whatever the action, the preview shows the failure, and can still be restored, reset or
        removed.
        """
        preview, command = situation.preview, situation.next_command
        # The error may quote the guest's console, so it is redacted.
        reason = self.deploy_inputs.redactor(preview)(explain(error))
        problem = f"previewer could not {action.value}. {reason}"
        match action:
            case Action.ROLL_BACK if situation.unfinished:
                self.deploys.abandon(preview, situation.unfinished, problem)
            case Action.RUN_COMMAND | Action.THAW if command:
                self.commands.fail(preview.id, command, reason)
            case Action.SERVE if preview.status.release:
                self.lifecycle.mark_broken(preview, problem)
            # Each new notice is posted, and the code host takes only 1,000 statuses for a commit.
            case _ if not (again and preview.status.notice):
                notice = f"At {now():%F %R} UTC, {problem}"
                self.previews.record(preview.id, transitions.noticed, notice)
