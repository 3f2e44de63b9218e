"""What a fleet adds to a preview's life: its node is drained, or stops answering."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from previewer.lifecycle import power
from previewer.lifecycle.checkpoints import snapshots_of
from previewer.lifecycle.context import Context
from previewer.machines.fleet.fleet import Fleet
from previewer.model import Preview, State, now


@dataclass(frozen=True)
class PreviewTenants:
    context: Context

    def snapshots_of(self, id: str) -> Collection[str]:
        return snapshots_of(self.context.store, self.context.store.previews.get(id))

    def put_one_to_sleep(self, among: Collection[str]) -> bool:
        return self.context.memory.free_up(among)


def mark_affected(context: Context, fleet: Fleet, call_worker: Callable[[str], None]) -> None:
    for node in fleet.members.all():
        if node.member.draining or not node.is_up:
            for id in context.store.placements.ids(member_id=node.member.id):
                call_worker(id)


def must_move(context: Context, preview: Preview) -> bool:
    """With nowhere to go, it is better off serving where it is."""
    fleet = context.node
    return isinstance(fleet, Fleet) and fleet.can_leave(preview.id)


def move(context: Context, preview: Preview) -> None:
    assert isinstance(context.node, Fleet)
    context.node.move(preview.id, lambda: power.sleep(context, preview))
    context.memory.note(preview.id, 0)
    if preview.state is State.RUNNING:
        power.serve(context, preview)


def outlast(context: Context, preview: Preview) -> bool:
    """Wait for an unreachable node, or give its machine up. Returns whether it is given up."""
    store, settings = context.store, context.settings.fleet
    assert settings
    if (since := preview.unavailable_since) is None:
        context.previews.record(preview.id, unavailable_since=(since := now()))
    context.traffic.refuse(preview.id)
    context.traffic.drain(preview.id, 0)
    context.memory.note(preview.id, 0)
    asked = store.commands.count(preview_id=preview.id, status="pending", kind="reset")
    if not (preview.removed_at or asked or now() > since + settings.rebuild_after):
        return False
    lost = [
        c
        for c in store.checkpoints.all(preview_id=preview.id)
        if not context.node.has_snapshot(c.id)
    ]
    names = f" and the checkpoints {', '.join(each.name for each in lost)}" if lost else ""
    notice = (
        f"Its node was unreachable from {since:%F %R} UTC, so it was built anew on another. "
        f"Its data{names} stayed behind, and will not come back."
    )
    with store.transaction():
        for checkpoint in lost:
            store.checkpoints.delete(id=checkpoint.id)
        for id in store.deploys.ids(preview_id=preview.id, status="running"):
            store.deploys.update(id, status="cancelled", finished_at=now())
        store.placements.update(preview.id, member_id=None)
        power.forget_machine(context, preview, notice)
    return True
