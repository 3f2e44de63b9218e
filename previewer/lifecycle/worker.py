"""A preview's worker: look at what exists, take the next step, and look again."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from previewer.errors import PreviewerError, Stopped, Unavailable
from previewer.lifecycle import bases, commands, deploying, egress, power, relocation
from previewer.lifecycle.checkpoints import snapshots_of
from previewer.lifecycle.context import Context
from previewer.lifecycle.decide import Action, Situation, decide, wants_deploy
from previewer.lifecycle.idleness import expires_at, sleeps_at
from previewer.lifecycle.retention import expendable_at_expiry
from previewer.machines.fleet.members import NodeDown
from previewer.model import Command, Preview, State, now
from previewer.runloop.deadline import Cancelled

log = logging.getLogger(__name__)

NODE_RECHECK = timedelta(seconds=3)
BASE_RECHECK = timedelta(seconds=1)


class Worker:
    def __init__(self, context: Context, revisit: Callable[[str, datetime], None]) -> None:
        self._context = context
        self._revisit = revisit

    def reconcile(self, preview_id: str) -> None:
        try:
            while not self._context.stopping.is_set() and self._step(preview_id):
                pass
        except BaseException:
            self._context.slots.release(preview_id)
            raise

    def _step(self, preview_id: str) -> bool:
        context = self._context
        preview = context.store.previews.last(id=preview_id)
        if preview is None or preview.torn_down:
            context.traffic.forget(preview_id)
            context.memory.note(preview_id, 0)
            return False
        try:
            situation, due = self._observe(preview)
        except NodeDown:
            context.slots.release(preview_id)
            self._revisit(preview_id, now() + NODE_RECHECK)
            return relocation.outlast(context, preview)
        has_slot = False
        if situation.unfinished or not wants_deploy(situation):
            context.slots.release(preview_id)
        elif bases.must_wait(context, preview):
            due = now() + BASE_RECHECK
        else:
            background = bases.is_background(context, preview)
            has_slot = context.slots.request(
                preview_id, preview.origin, background=background, fork=preview.fork
            )
        action = decide(situation, has_slot=has_slot)
        if action is Action.REST:
            if due:
                self._revisit(preview_id, due)
            return False
        log.info("step", extra={"preview": preview.name, "action": action.name})
        with suppress(Cancelled):
            self._take(action, situation)
        return True

    def _observe(self, preview: Preview) -> tuple[Situation, datetime | None]:
        """The situation, and when it will next change although nothing happens."""
        context, id, limits = self._context, preview.id, self._context.settings.limits
        store, traffic = context.store, context.traffic
        machine = context.node.machine(id)
        if preview.unavailable_since:
            preview = context.previews.record(id, unavailable_since=None)
        awake = machine if machine and machine.state == "running" else None
        context.memory.note(id, awake.shape.memory if awake else 0)
        if (visited_at := traffic.last_activity(id)) and visited_at > preview.active_at:
            preview = context.previews.record(id, active_at=visited_at)
        if machine and egress.newly_blocked(preview, machine):
            preview = egress.note_blocked(context, preview, machine)
        sleep = sleeps_at(preview, limits, traffic.last_used(id)) if awake else None
        expiry, time = expires_at(preview, limits), now()
        situation = Situation(
            preview=preview,
            machine=machine,
            unfinished=store.deploys.last(preview_id=id, status="running"),
            commands=tuple(store.commands.all(preview_id=id, status="pending")),
            gate_open=traffic.is_open(id),
            visitor_waiting=traffic.waiting(id),
            idle=sleep is not None and sleep <= time,
            crowded_out=context.memory.must_sleep(id),
            evicted=relocation.must_move(context, preview),
            overdue=expiry is not None and expiry <= time,
        )
        return situation, min((at for at in (sleep, expiry) if at and at > time), default=None)

    def _take(self, action: Action, situation: Situation) -> None:
        context, preview = self._context, situation.preview
        match action:
            case Action.TEAR_DOWN:
                self._tear_down(situation)
            case Action.CONCLUDE if situation.unfinished:
                deploying.conclude(context, preview, situation.unfinished)
            case Action.FORGET_MACHINE:
                self._forget_machine(preview)
            case Action.MOVE:
                relocation.move(context, preview)
            case Action.SERVE:
                power.serve(context, preview)
            case Action.SLEEP:
                if situation.crowded_out or context.traffic.hold_if_idle(
                    preview.id, preview.active_at
                ):
                    power.sleep(context, preview)
            case Action.EXPIRE:
                if context.traffic.hold_if_idle(preview.id, preview.active_at):
                    self._expire(preview)
            case Action.DROP_MACHINE:
                context.node.remove(preview.id)
            case Action.MARK_ASLEEP:
                context.traffic.hold(preview.id)
                context.previews.record(preview.id, state=State.ASLEEP)
            case Action.REFUSE_VISITORS:
                context.traffic.refuse(preview.id)
            case Action.RUN_COMMAND if situation.next_command:
                self._run_command(preview, situation.next_command)
            case Action.DEPLOY:
                with context.memory.pinned(preview.id):
                    deploying.deploy(context, preview, situation.next_command)
                context.slots.release(preview.id)

    def _run_command(self, preview: Preview, command: Command) -> None:
        try:
            commands.execute(self._context, preview, command)
        except (Unavailable, Stopped):
            raise
        except PreviewerError as error:
            self._context.previews.finish(command, str(error))

    def _forget_machine(self, preview: Preview) -> None:
        log.error("a preview's machine is gone from its node", extra={"preview": preview.name})
        notice = "The machine was lost with its data, so the preview was built anew."
        power.forget_machine(self._context, preview, notice)

    def _expire(self, preview: Preview) -> None:
        """The machine is dropped next, and the sweep removes the snapshots."""
        context, store = self._context, self._context.store
        with store.transaction():
            # A push, a command or `keep` may have come since the decision.
            if store.previews.get(preview.id) != preview:
                return
            for checkpoint in expendable_at_expiry(store.checkpoints.all(preview_id=preview.id)):
                store.checkpoints.delete(id=checkpoint.id)
            context.previews.record(
                preview.id,
                state=State.EXPIRED,
                release=None,
                copy_of=None,
                restored=None,
                error=None,
                notice=None,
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
            if preview.source == "base":
                context.store.bases.delete(origin=preview.origin, isolated=preview.isolated)
                if preview.isolated:
                    context.store.allowlists.delete(id=preview.origin)
            if situation.unfinished:
                context.store.deploys.update(situation.unfinished.id, status="cancelled")
            for command in situation.commands:
                context.previews.finish(command, "The preview was removed.")
            context.previews.record(preview.id, torn_down=True)
