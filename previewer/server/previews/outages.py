"""Handling a preview whose node does not answer, is being drained, or cannot read its machine."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from previewer.common.config.settings import Settings
from previewer.common.errors import Damaged, PreviewerError
from previewer.common.protocol import Mend
from previewer.server.machines.backend import Backend, NodeDown
from previewer.server.machines.claims import discard_snapshot
from previewer.server.machines.gates import Gates
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.model import Phase, Preview, now
from previewer.server.previews import checkpoints, transitions
from previewer.server.previews.lifecycle import Lifecycle
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.stamps import stamp_of
from previewer.server.previews.waiting import WaitingData
from previewer.server.store import Store

# A node that is only restarting is back before anyone is told. A fleet has its own probes.
OUTAGE_GRACE = timedelta(seconds=30)
COMMAND_TIMEOUT = timedelta(minutes=10)
# Each saves the machine's data and then replaces it, so the record that is lost matters no more.
MENDING_COMMANDS = ("restore", "reset")


@dataclass(frozen=True, kw_only=True)
class Outages:
    settings: Settings
    store: Store
    previews: PreviewRecords
    backend: Backend
    machines: Machines
    gates: Gates
    memory: Memory
    lifecycle: Lifecycle
    waiting: WaitingData
    _silent_since: dict[str, datetime] = field(default_factory=dict)

    def node_is_up(self, id: str) -> None:
        self._silent_since.pop(id, None)

    def node_is_down(self, preview: Preview, error: PreviewerError) -> bool:
        """Wait for the node, or in a fleet give the machine up. Return whether it is given up."""
        id, time = preview.id, now()
        # A node can be back and gone again between two looks, which makes two outages.
        if self.gates.has_returned(id, self._silent_since.get(id, time)):
            self.node_is_up(id)
        since = preview.status.unavailable_since or self._silent_since.setdefault(id, time)
        if not isinstance(error, NodeDown) and time < since + OUTAGE_GRACE:
            return False
        self.previews.record(id, transitions.node_unreachable, since)
        self.gates.refuse(id)
        self.gates.drain(id, 0)
        if time > since + COMMAND_TIMEOUT:
            self._fail_commands(preview, error)
        if (due := self.waiting.due_at(preview)) and due <= time:
            self.waiting.purge(preview)
        if not (self.settings.fleet and isinstance(error, NodeDown)):
            return False
        self.memory.note(id, 0)
        asked = self.store.commands.count(owner_id=id, status="pending", kind="reset")
        patience = self.settings.fleet.rebuild_after
        if preview.spec.removed_at or asked or (patience and time > since + patience):
            self._rebuild_elsewhere(preview, since)
            return True
        return False

    def machine_is_damaged(self, preview: Preview, error: Damaged) -> bool:
        """Mend the machine for a command that needs that, or else tell all who wait why it is down.

        Return whether it was mended. Its data stays as it is.
        """
        id = preview.id
        self.node_is_up(id)
        waiting = self.store.commands.all(owner_id=id, status="pending")
        try:
            if any(each.kind in MENDING_COMMANDS for each in waiting) and self._mend(preview):
                return True
        except Damaged as lasting:
            error = lasting
        with self.store.transaction():
            if preview.status.unavailable_since:
                self.previews.record(id, transitions.node_unreachable, None)
            self.lifecycle.mark_broken(preview, str(error))
            status = self.store.previews.get(id).status
            if str(error) not in (status.fault, status.notice):
                self.previews.record(id, transitions.noticed, str(error))
            # A deploy or a restore that had begun is finished once the record is back.
            is_begun = status.phase in (Phase.DEPLOYING, Phase.RESTORING)
            if not (preview.settled or is_begun):
                self.previews.record(
                    id, transitions.not_deployed, preview.spec.generation, str(error)
                )
            for command in waiting[is_begun:]:
                self.previews.finish(command, str(error))
        self.gates.refuse(id)
        return False

    def move(self, preview: Preview) -> None:
        self.machines.move(preview.id, lambda: self.lifecycle.sleep(preview))
        self.lifecycle.record_any_crash(preview)
        if preview.status.phase is Phase.RUNNING and (machine := self.backend.machine(preview.id)):
            self.lifecycle.serve(self.store.previews.get(preview.id), machine)

    def _mend(self, preview: Preview) -> bool:
        """Get rid of the machine's damaged record, and return whether enough is known for that."""
        id, status = preview.id, preview.status
        if status.release and status.runtime:
            shape = status.release.project.machine.shape
            known = Mend(shape=shape, runtime=status.runtime, stamp=stamp_of(preview))
            self.backend.mend(id, known)
        elif status.release or status.phase is Phase.FROZEN:
            return False
        else:
            # No deploy has succeeded on it, or its data is in a checkpoint already.
            self.machines.remove(id)
        # This raises if the damage lasts, which would otherwise be mended again and again.
        self.backend.machine(id)
        return True

    def _fail_commands(self, preview: Preview, error: PreviewerError) -> None:
        """Fail the waiting commands, except a reset in a fleet and a restore that has begun.

        That restore must be finished when the node is back.
        """
        waiting = self.store.commands.all(owner_id=preview.id, status="pending")
        for command in waiting[1:] if preview.status.phase is Phase.RESTORING else waiting:
            if not (self.settings.fleet and command.kind == "reset"):
                self.previews.finish(command, str(error))

    def _rebuild_elsewhere(self, preview: Preview, since: datetime) -> None:
        store, id = self.store, preview.id
        lost = [
            c for c in store.checkpoints.all(preview_id=id) if not self.backend.has_snapshot(c.id)
        ]
        names = f" and the checkpoints {', '.join(each.name for each in lost)}" if lost else ""
        notice = (
            f"Its node was unreachable from {since:%F %R} UTC, so it was built anew on another. "
            f"Its data{names} stayed behind, and will not come back."
        )
        with store.transaction():
            for checkpoint in lost:
                checkpoints.remove(store, checkpoint, "its node was given up")
            for each in store.deploys.ids(owner_id=id, status="running"):
                store.deploys.update(each, status="cancelled", finished_at=now())
                if not store.checkpoints.count(id=each):
                    discard_snapshot(store, each, "its node was given up", id)
            store.placements.update(id, member_id=None)
            self.previews.record(id, transitions.machine_lost, notice)
            self.previews.add_event(id, "lost")
            checkpoints.protect_all(store, id)
