"""A preview's worker: look at what exists, take the next step, and look again."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from previewer.common.errors import (
    Conflict,
    Damaged,
    Forbidden,
    PreviewerError,
    Stopped,
    Unavailable,
)
from previewer.server import metrics
from previewer.server.bases.catalog import Bases
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance
from previewer.server.machines.machines import Machines
from previewer.server.model import Phase, now
from previewer.server.previews.actions import ActionRunner
from previewer.server.previews.decide import Action, Situation, decide, wants_deploy
from previewer.server.previews.dump_wait import DumpWait
from previewer.server.previews.lifecycle import Lifecycle
from previewer.server.previews.observer import Observer
from previewer.server.previews.outages import Outages
from previewer.server.previews.retries import Retries
from previewer.server.runloop.deadline import DeployFailed, Unwanted
from previewer.server.store import Store

log = logging.getLogger(__name__)

NODE_RECHECK = timedelta(seconds=3)
BASE_RECHECK = timedelta(seconds=30)
DUMP_RECHECK = timedelta(seconds=1)
# Giving up on one of these actions ends its deploy or command, so the next gets all its tries.
_SETTLED_BY_GIVING_UP = (Action.ROLL_BACK, Action.RUN_COMMAND, Action.THAW)


@dataclass(frozen=True, kw_only=True)
class Reconciler:
    store: Store
    backend: Backend
    observer: Observer
    actions: ActionRunner
    outages: Outages
    lifecycle: Lifecycle
    bases: Bases
    dump_wait: DumpWait
    machines: Machines
    revisit: Callable[[str, datetime], None]
    stopping: threading.Event
    _retries: Retries = field(default_factory=Retries)

    def reconcile(self, id: str) -> None:
        try:
            while not self.stopping.is_set() and self._step(id):
                pass
        except Exception:
            self.machines.release_slot(id)
            raise

    def _step(self, id: str) -> bool:
        """Take the preview's next action, and return whether to look again at once."""
        if not self.store.previews.count(id=id, gone=False):
            self.machines.release_slot(id)
            self.lifecycle.forget(id)
            self.observer.forget(id)
            self._retries.forget(id)
            return False
        try:
            machine = self.backend.machine(id)
            draining = self.machines.must_move(id)
        except Damaged as error:
            self.machines.release_slot(id)
            if preview := self.store.previews.last(id=id, removed_at=None):
                return self.outages.machine_is_damaged(preview, error)
            # Its removal needs no record.
            machine, draining = None, False
        except PreviewerError as error:
            self.machines.release_slot(id)
            self.revisit(id, now() + NODE_RECHECK)
            return self.outages.node_is_down(self.store.previews.get(id), error)
        self.outages.node_is_up(id)

        situation, due = self.observer.observe(id, machine)
        situation = replace(situation, draining=draining, paused=self._retries.paused(id))
        waits_for_base = wants_deploy(situation) and self.bases.must_wait(situation.preview)
        waits_for_dump = self.dump_wait.note(situation)
        action = decide(
            situation, has_slot=self._has_slot(situation, waits_for_base or waits_for_dump)
        )
        if action is Action.REST or self._retries.backing_off(id, action):
            times = (
                due,
                self._retries.next_try(id),
                now() + BASE_RECHECK if waits_for_base else None,
                now() + DUMP_RECHECK if waits_for_dump else None,
            )
            if soonest := min(filter(None, times), default=None):
                self.revisit(id, soonest)
            return False
        self._try(action, situation)
        return True

    def _has_slot(self, situation: Situation, waits: bool) -> bool:
        preview = situation.preview
        # A slot is not held through other steps, which may be slow or failing.
        if waits or decide(situation, has_slot=True) is not Action.DEPLOY:
            self.machines.release_slot(preview.id)
            return False
        return self.machines.request_slot(Instance.of(preview))

    def _try(self, action: Action, situation: Situation) -> None:
        preview = situation.preview
        fields = {"preview": preview.name, "action": action.name}
        log.info("step", extra=fields)
        try:
            self.actions.take(action, situation)
        except Unwanted:
            pass
        except Exception as error:
            known = isinstance(error, PreviewerError)
            log.warning("a step failed", extra=fields | {"error": str(error)}, exc_info=not known)
            metrics.RETRIES.labels("preview").inc()
            again = self._retries.has_given_up(preview.id, action)
            if self._retries.fail(
                preview.id, action, hopeless=self._is_hopeless(action, error, preview.id)
            ):
                try:
                    self.actions.give_up(action, situation, error, again=again)
                finally:
                    if action in _SETTLED_BY_GIVING_UP:
                        self._retries.clear(preview.id, action)
        else:
            self._retries.clear(preview.id, action)
            if action in (Action.DEPLOY, Action.RUN_COMMAND):
                # The machine may be a new one, or have just shown that it starts.
                self._retries.clear(preview.id, Action.SERVE)
        finally:
            if action is Action.DEPLOY:
                self.machines.release_slot(preview.id)

    def _is_hopeless(self, action: Action, error: Exception, id: str) -> bool:
        """Whether to give up without a retry, so that whoever waits hears of a refusal at once."""
        if isinstance(error, Unavailable | Stopped) or not isinstance(error, PreviewerError):
            return False
        if action in (Action.RUN_COMMAND, Action.THAW):
            return not self.store.previews.count(id=id, phase=Phase.RESTORING)
        return isinstance(error, Conflict | Forbidden | DeployFailed)
