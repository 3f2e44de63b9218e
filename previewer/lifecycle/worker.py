"""A preview's worker: look at what exists, take the next step, and look again."""

import logging
from contextlib import suppress

from previewer.deploy.deadline import Cancelled
from previewer.errors import PreviewerError, Unavailable
from previewer.lifecycle import commands, deploying, power
from previewer.lifecycle.checkpoints import snapshots_of
from previewer.lifecycle.context import Context
from previewer.lifecycle.decide import Action, Situation, decide, wants_deploy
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
                self._run_command(preview, situation.next_command)
            case Action.DEPLOY:
                deploying.deploy(context, preview, situation.next_command)
                self._slots.release(preview.id)

    def _run_command(self, preview: Preview, command: Command) -> None:
        try:
            commands.execute(self._context, preview, command)
        except Unavailable:
            raise
        except PreviewerError as error:
            self._context.previews.finish(command, str(error))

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
        for snapshot_id in snapshots_of(context.store, preview):
            context.node.remove_snapshot(snapshot_id)
        context.logs.remove_all(preview.id)
        with context.store.transaction():
            context.store.checkpoints.delete(preview_id=preview.id)
            if situation.unfinished:
                context.store.deploys.update(situation.unfinished.id, status="cancelled")
            for command in situation.commands:
                context.previews.finish(command, "The preview was removed.")
            context.previews.record(preview.id, torn_down=True)
