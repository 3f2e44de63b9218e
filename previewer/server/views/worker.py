"""A view's worker: start its machine, watch whether it is still wanted, and throw it away."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from previewer.common.errors import PreviewerError, Unavailable, explain
from previewer.server.machines.backend import Backend
from previewer.server.machines.gates import Gates
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import now
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.store import Store
from previewer.server.views.base import BaseViews
from previewer.server.views.catalog import View, Views

log = logging.getLogger(__name__)

IDLE = timedelta(minutes=5)
# The idle time of a view that holds a visitor's changes.
IDLE_WITH_CHANGES = timedelta(minutes=30)
RECHECK = timedelta(seconds=5)


@dataclass(frozen=True, kw_only=True)
class ViewWorker:
    store: Store
    views: Views
    backend: Backend
    gates: Gates
    memory: Memory
    machines: Machines
    base_views: BaseViews
    revisit: Callable[[str, datetime], None]
    stopping: threading.Event

    def reconcile(self, id: str) -> None:
        if (view := self.views.get(id)) is None:
            self.machines.remove_scratch(id)
            return
        try:
            if self._keep_running(view):
                self.revisit(id, now() + RECHECK)
            else:
                self.views.close(view)
        except Unwanted:
            self.views.close(view)
        except Exception as error:
            fields = {"view": view.subject.name, "preview": view.preview_id, "error": str(error)}
            known = error if isinstance(error, PreviewerError) else None
            log.warning("a view failed", extra=fields, exc_info=not known)
            self.views.close(view, known or PreviewerError(explain(error)))

    def _keep_running(self, view: View) -> bool:
        """Start the view's machine, or look after it. Return whether the view goes on."""
        idle = self.views.last_used(view) < now() - (IDLE_WITH_CHANGES if view.changed else IDLE)
        if idle or not self._is_wanted(view):
            return False
        machine = Instance(view.id, self.store.previews.get(view.preview_id))
        if not self.gates.is_open(view.id):
            with self.memory.pinned(view.id):
                self._start(view, machine)
            return True
        if self.memory.must_sleep(view.id) or self.machines.must_move(view.id):
            return False
        # A machine outlives a restart of its node, and the view's idle time bounds this wait.
        with suppress(Unavailable):
            if (seen := self.backend.machine(view.id)) is None or seen.state != "running":
                return False
            self.machines.check(machine, seen)
        return True

    def _start(self, view: View, machine: Instance) -> None:
        """Start the machine and open its gate, unless it has to wait for a build slot."""
        subject = view.subject
        deadline = Deadline(lambda: self.stopping.is_set() or not self._is_wanted(view))
        is_base = subject.kind == "base"
        if snapshot_id := self.base_views.find(view, machine) if is_base else subject.id:
            # Another visitor's view may have made the snapshot while this one waited for a slot.
            self.machines.release_slot(view.id)
            project = subject.release.project
            launch = Launch(
                machine=machine, project=project, snapshot_id=snapshot_id, wait_for="app"
            )
            view.booted = self.machines.start(launch, deadline).lost_memory
        elif self.machines.request_slot(machine):
            self.base_views.make(view, machine, deadline)
            self.machines.release_slot(view.id)
        else:
            return
        self.gates.reopen(view.id)

    def _is_wanted(self, view: View) -> bool:
        store, id = self.store, view.subject.id
        if not (
            self.views.get(view.id) and store.previews.count(id=view.preview_id, removed_at=None)
        ):
            return False
        match view.subject.kind:
            case "deploy":
                return bool(store.deploys.count(id=id, status="running"))
            case "checkpoint":
                return bool(store.checkpoints.count(id=id))
            case "base":
                # A push to the default branch must not end a view that someone is in.
                has_base = self.gates.is_open(view.id) or store.bases.count(id=id)
                return bool(has_base and store.previews.count(id=view.preview_id, closed=False))
