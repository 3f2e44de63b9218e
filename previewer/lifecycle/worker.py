"""A preview's worker: look at what exists, take the next step, and look again."""

import logging
from contextlib import suppress

from previewer.deploy.deadline import Cancelled
from previewer.errors import Conflict, PreviewerError, Unavailable
from previewer.lifecycle import deploying, power
from previewer.lifecycle.context import Context
from previewer.lifecycle.decide import DEPLOYING_COMMANDS, Action, Situation, decide, wants_deploy
from previewer.lifecycle.slots import BuildSlots
from previewer.model import Command, Preview, State

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, context: Context, slots: BuildSlots) -> None:
        self._context = context
        self._slots = slots

    def reconcile(self, preview_id: str) -> None:
        try:
            while not self._context.stopping.is_set() and self._step(preview_id):
                pass
        except BaseException:
            self._slots.release(preview_id)
            raise

    def _step(self, preview_id: str) -> bool:
        if (situation := self._observe(preview_id)) is None:
            self._context.traffic.forget(preview_id)
            return False
        if wants_deploy(situation) and not situation.unfinished:
            has_slot = self._slots.request(preview_id, situation.preview.origin)
        else:
            has_slot = False
            self._slots.release(preview_id)
        action = decide(situation, has_slot=has_slot)
        if action is not Action.REST:
            log.info("step", extra={"preview": situation.preview.name, "action": action.name})
            with suppress(Cancelled):
                self._take(action, situation)
        return action is not Action.REST

    def _observe(self, preview_id: str) -> Situation | None:
        store, traffic = self._context.store, self._context.traffic
        preview = store.previews.last(id=preview_id)
        if preview is None or preview.torn_down:
            return None
        return Situation(
            preview=preview,
            machine=self._context.node.machine(preview_id),
            unfinished=store.deploys.last(preview_id=preview_id, status="running"),
            commands=tuple(store.commands.all(preview_id=preview_id, status="pending")),
            gate_open=traffic.is_open(preview_id),
            visitor_waiting=traffic.waiting(preview_id),
        )

    def _take(self, action: Action, situation: Situation) -> None:
        context, preview = self._context, situation.preview
        match action:
            case Action.TEAR_DOWN:
                self._tear_down(situation)
            case Action.CONCLUDE if situation.unfinished:
                deploying.conclude(context, preview, situation.unfinished)
            case Action.FORGET_MACHINE:
                self._forget_machine(preview)
            case Action.SERVE:
                power.serve(context, preview)
            case Action.MARK_ASLEEP:
                context.traffic.hold(preview.id)
                context.previews.record(preview.id, state=State.ASLEEP)
            case Action.REFUSE_VISITORS:
                context.traffic.refuse(preview.id)
            case Action.RUN_COMMAND if situation.next_command:
                self._run_command(situation, situation.next_command)
            case Action.DEPLOY:
                deploying.deploy(context, preview, situation.next_command)
                self._slots.release(preview.id)

    def _run_command(self, situation: Situation, command: Command) -> None:
        commands = self._context.store.commands
        try:
            if command.kind in DEPLOYING_COMMANDS:
                raise Conflict(
                    "Its pull request no longer passes the filters, so it gets no deploys.",
                    "The comment on the pull request says why.",
                )
            if situation.machine and situation.machine.state == "running":
                power.sleep(self._context, situation.preview)
        except Unavailable:
            raise
        except PreviewerError as error:
            commands.update(command.id, status="failed", error=str(error))
        else:
            commands.update(command.id, status="succeeded")

    def _forget_machine(self, preview: Preview) -> None:
        log.error("a preview's machine is gone from its node", extra={"preview": preview.name})
        self._context.traffic.hold(preview.id)
        self._context.previews.record(
            preview.id,
            state=State.WAITING,
            release=None,
            settled_sha=None,
            notice="The machine was lost with its data, so the preview was built anew.",
        )

    def _tear_down(self, situation: Situation) -> None:
        context, preview = self._context, situation.preview
        context.traffic.forget(preview.id)
        context.node.remove(preview.id)
        if situation.unfinished:
            context.node.remove_snapshot(situation.unfinished.id)
        context.logs.remove_all(preview.id)
        with context.store.transaction():
            if situation.unfinished:
                context.store.deploys.update(situation.unfinished.id, status="cancelled")
            for command in situation.commands:
                context.store.commands.update(
                    command.id, status="failed", error="The preview was removed."
                )
            context.previews.record(preview.id, torn_down=True)
