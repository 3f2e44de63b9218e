"""Commands other than deploys. A snapshot takes its command's id, so each can be repeated."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from previewer.common.errors import Conflict, NotFound, PreviewerError
from previewer.common.protocol import Machine
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.claims import discard_step_snapshots
from previewer.server.machines.launch import Instance
from previewer.server.machines.machines import Machines
from previewer.server.model import (
    Checkpoint,
    Command,
    Fate,
    Phase,
    Preview,
    Reason,
    Release,
    Start,
    new_id,
    own_origin,
)
from previewer.server.previews import checkpoints, fates, ownership, spec, transitions
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.lifecycle import Lifecycle
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.retention import has_waiting_data
from previewer.server.previews.stamps import stamp_of
from previewer.server.previews.validation import check_command, require_data
from previewer.server.store import Store

_CUT_SHORT = (
    "The machine stopped before its memory was saved, so its last writes may be lost. "
    "It starts from its disk at the next visit."
)


@dataclass(frozen=True, kw_only=True)
class CommandRunner:
    store: Store
    previews: PreviewRecords
    backend: Backend
    lifecycle: Lifecycle
    machines: Machines
    boundary: Boundary
    hooks: Hooks

    def execute(self, preview: Preview, machine: Machine | None, command: Command) -> None:
        name = command.name or ""
        if preview.status.phase is not Phase.RESTORING:
            check_command(
                self.store, self.previews, preview, command.kind, name, command.checkpoint
            )
        match command.kind:
            case "checkpoint":
                self._save(preview, command, "manual", name)
            case "report":
                self._save(preview, command, "report", "report")
            case "restore":
                self._restore(
                    preview, machine, command, checkpoints.find(self.store, preview, name)
                )
            case "clone":
                self._clone(preview, command, name)
            case "remove_checkpoint":
                with self.store.transaction():
                    self._remove(preview, checkpoints.find(self.store, preview, name))
                    self.previews.finish(command)
            case "sleep":
                self.lifecycle.sleep(preview)
                crashed = self.lifecycle.record_any_crash(preview)
                self.previews.finish(command, _CUT_SHORT if crashed else None)
            case "wake":
                self._wake(preview, machine)
                self.previews.finish(command)
            case "restart":
                self.lifecycle.restart(preview, self._wake(preview, machine), command.name)
                self.previews.finish(command)
            case kind if kind in self.hooks.commands:
                self.hooks.commands[kind](preview, command)
            case kind:
                raise Conflict(f"This server does not have the command {kind}.")

    def fail(self, id: str, command: Command, error: str) -> None:
        """Record that a command has failed.

        A restore that had begun leaves the machine in no known state, so the machine is stopped.
        """
        with self.store.transaction():
            preview = self.store.previews.get(id)
            if begun := preview.status.phase is Phase.RESTORING:
                undo = self.store.checkpoints.last(id=command.id)
                error += f" The data from before is in the checkpoint {undo.name}." if undo else ""
                error += " Restore another checkpoint, or reset the preview."
                self.previews.record(id, transitions.abandoned, command.generation, error, undo)
            self.previews.finish(command, error)
        if begun:
            with suppress(PreviewerError):
                self.machines.stop(id)

    def _remove(self, preview: Preview, checkpoint: Checkpoint) -> None:
        checkpoints.remove(self.store, checkpoint, "a person removed it")
        if checkpoint.name == preview.status.fallback:
            preview = self.previews.record(preview.id, transitions.fallback_removed)
        if not has_waiting_data(preview, self.store.checkpoints.all(preview_id=preview.id)):
            self.previews.wait_from(preview.id, None)

    def _wake(self, preview: Preview, machine: Machine | None) -> Release:
        release = require_data(preview)
        if machine is None:
            raise NotFound(f"The machine of {preview.name} is gone.", "It is built anew.")
        self.lifecycle.serve(preview, machine)
        return release

    def _save(self, preview: Preview, command: Command, reason: Reason, name: str) -> None:
        release = require_data(preview)
        lost = self.backend.capture(preview.id, command.id, warm=True).memory_lost
        with self.store.transaction():
            checkpoints.keep(self.store, preview.id, release, command.id, reason, name, lost)
            self.previews.finish(command)

    def _clone(self, preview: Preview, command: Command, name: str) -> None:
        boundary = self.boundary
        if source := command.checkpoint or preview.status.fallback:
            saved = checkpoints.find(self.store, preview, source)
            release = saved.release
            boundary.check(preview, lambda: boundary.runtime_for(saved.id))
            self.backend.duplicate(saved.id, command.id)
        else:
            release = require_data(preview)
            boundary.check(preview, lambda: preview.status.runtime or boundary.runtime_for(None))
            self.backend.capture(preview.id, command.id)
        start = Start(snapshot_id=command.id, release=release)
        with self.store.transaction():
            if command.token_id:
                # The command may have waited, and the copy would have what was given meanwhile.
                ownership.check_kept(self.store.previews.get(preview.id), command.token_id)
            copy = self.previews.create(
                name,
                "copy",
                preview.origin,
                spec.copied(preview.spec, start),
                provenance=preview.provenance,
                isolated=preview.isolated,
                maker=command.actor,
                token_id=command.token_id,
            )
            self.previews.note_holdings(copy.id, self.store.previews.get(preview.id).holds)
            ownership.note_copy(self.store, preview, copy)
            _inherit_masking(self.store, preview, copy)
            self.previews.finish(command)

    def _restore(
        self, preview: Preview, machine: Machine | None, command: Command, target: Checkpoint
    ) -> None:
        if preview.status.phase is not Phase.RESTORING:
            preview = self._begin_restore(preview, machine, command, target)
        if machine:
            self.backend.stamp(preview.id, stamp_of(preview, rollback_id=command.id))
        problem = self.lifecycle.load(preview, target.id, target.release)
        problem = problem and f"{target.name} is restored, but its app is not healthy. {problem}"
        # A restore overrides the pushes from before it was asked for. A later push is deployed
        # after it, even if a command that was ahead of this one has deployed that push already.
        generation = command.generation
        with self.store.transaction():
            fate = self._fate_of_restore(preview, command, target)
            preview = self.previews.record(preview.id, transitions.restored, generation, target)
            self.previews.note_load(preview.id, target)
            if problem:
                self.previews.record(preview.id, transitions.found_unhealthy, problem)
            self.previews.finish(command, problem, fate)
            checkpoints.prune(self.store, preview)
            discard_step_snapshots(self.store, preview.id, "a checkpoint was restored")

    def _fate_of_restore(self, preview: Preview, command: Command, target: Checkpoint) -> Fate:
        """Return the fate of a finished restore, and protect the checkpoint of the earlier data."""
        undo = self.store.checkpoints.last(id=command.id)
        fate = fates.of_restore(preview, target, lambda stem: undo.name if undo else stem)
        if saved := self.store.checkpoints.last(preview_id=preview.id, name=fate.saved):
            checkpoints.protect(self.store, saved.id)
        return fate

    def _begin_restore(
        self, preview: Preview, machine: Machine | None, command: Command, target: Checkpoint
    ) -> Preview:
        release, boundary = preview.status.release, self.boundary
        fate = fates.of_restore(
            preview, target, partial(checkpoints.free_name, self.store, preview.id)
        )
        checkpoints.check_room(self.store, preview, fate, self.previews.limits)
        self.backend.snapshot(target.id)
        boundary.check(preview, lambda: boundary.runtime_for(target.id))
        self.lifecycle.close_gate(preview.id)
        # Release 0.1 recorded the undo checkpoint apart from the restore, so it may exist already.
        undo = None if self.store.checkpoints.count(id=command.id) else release
        lost = None
        if undo:
            # An earlier try may have left a snapshot, and visitors may have written since.
            self.backend.remove_snapshot(command.id)
            same_rules = machine and self.machines.has_rules_of(
                Instance.of(preview), machine, target.release.project
            )
            ahead = target.id if same_rules else None
            lost = self.machines.rescue(preview.id, command.id, then_restore=ahead).memory_lost
            if lost:
                self.lifecycle.record_any_crash(preview)
        with self.store.transaction():
            if undo:
                checkpoints.keep(
                    self.store, preview.id, undo, command.id, "restore", "before-restore", lost
                )
            return self.previews.record(preview.id, transitions.restore_began)


def _inherit_masking(store: Store, original: Preview, copy: Preview) -> None:
    """Have a copy's output redact the original's own secrets.

    The copy gets none of those secrets, but its memory may hold their values.
    """
    for each in store.secrets.all(origin=own_origin(original.id), target=None):
        changes = {"id": new_id(), "origin": own_origin(copy.id), "current": False}
        store.secrets.add(each.model_copy(update=changes))
