"""What a preview's worker does next. Pure: all that it knows is in the Situation."""

from dataclasses import dataclass
from enum import Enum, auto

from previewer.model import Command, Deploy, Preview, State
from previewer.protocol import Machine

DEPLOYING_COMMANDS = ("deploy", "redeploy", "reset")


class Action(Enum):
    TEAR_DOWN = auto()
    CONCLUDE = auto()  # a deploy that was left unfinished: roll it back
    FORGET_MACHINE = auto()
    SERVE = auto()  # bring the machine up if need be, and open the gate
    MOVE = auto()
    SLEEP = auto()
    MARK_ASLEEP = auto()
    EXPIRE = auto()
    DROP_MACHINE = auto()
    REFUSE_VISITORS = auto()
    RUN_COMMAND = auto()
    DEPLOY = auto()
    REST = auto()


@dataclass(frozen=True)
class Situation:
    preview: Preview
    machine: Machine | None = None
    unfinished: Deploy | None = None
    commands: tuple[Command, ...] = ()
    gate_open: bool = False
    visitor_waiting: bool = False
    # Its time to sleep has come, or another machine needs its memory.
    idle: bool = False
    crowded_out: bool = False
    overdue: bool = False
    # Its node is being drained, and another can take it.
    evicted: bool = False

    @property
    def next_command(self) -> Command | None:
        return self.commands[0] if self.commands else None


def wants_deploy(situation: Situation) -> bool:
    preview, command = situation.preview, situation.next_command
    if preview.removed_at or preview.parked:
        return False
    if command:
        return command.kind in DEPLOYING_COMMANDS
    return preview.wanted_sha != preview.settled_sha


def decide(situation: Situation, *, has_slot: bool) -> Action:
    preview, machine = situation.preview, situation.machine
    if preview.removed_at:
        return Action.REST if preview.torn_down else Action.TEAR_DOWN
    if situation.unfinished:
        return Action.CONCLUDE
    if preview.release and machine is None:
        return Action.FORGET_MACHINE
    if machine and situation.evicted and preview.source != "base":
        return Action.MOVE

    deploying = wants_deploy(situation)
    if deploying and has_slot:
        return Action.DEPLOY
    if situation.commands and not deploying:
        return Action.RUN_COMMAND

    if machine and (preview.state is State.EXPIRED or preview.source == "base"):
        return Action.DROP_MACHINE
    if situation.overdue and not deploying and not situation.visitor_waiting:
        return Action.EXPIRE
    return _decide_power(situation, deploying)


def _decide_power(situation: Situation, deploying: bool) -> Action:
    preview, machine, visited = situation.preview, situation.machine, situation.visitor_waiting
    running = machine is not None and machine.state == "running"
    if running and (situation.crowded_out or (situation.idle and not visited)):
        return Action.SLEEP
    if machine is None or preview.release is None:
        if deploying or not visited:
            return Action.REST
        # A failed preview serves nobody, but a shell may go in to find out why.
        return Action.SERVE if machine and preview.state is State.FAILED else Action.REFUSE_VISITORS
    if running:
        serving = situation.gate_open and preview.state is State.RUNNING
        return Action.REST if serving else Action.SERVE
    # A machine that stopped without being told to, with its host or alone, comes back by itself.
    if visited or (machine.state == "stopped" and preview.state != State.ASLEEP):
        return Action.SERVE
    return Action.REST if preview.state is State.ASLEEP else Action.MARK_ASLEEP
