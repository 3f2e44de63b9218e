"""Periodic comparisons that repair what no event announced."""

import logging
from collections.abc import Callable
from datetime import timedelta

from previewer.errors import NotFound
from previewer.github.client import GitHub
from previewer.lifecycle import bases
from previewer.lifecycle.checkpoints import snapshots_of
from previewer.lifecycle.context import Context
from previewer.lifecycle.egress import newly_blocked
from previewer.lifecycle.eligibility import fingerprint
from previewer.model import State, now, pull_request_id
from previewer.store import Store

log = logging.getLogger(__name__)

# GitHub redelivers for up to a week. A removed preview's URL says "gone" for a month.
DELIVERIES_KEPT = timedelta(days=7)
REMOVED_KEPT = timedelta(days=30)
AUDIT_KEPT = timedelta(days=400)
DEPLOYS_KEPT = 20
# A backup takes snapshots that no record claims, and removes them itself unless it is killed.
BACKUP_PREFIX = "backup-"
BORROWED = timedelta(minutes=10)
MEMORY_FLOOR = 0.1
# Without this, a new installation would comment on every pull request that was ever left open.
UNSEEN_RECENT = timedelta(days=7)


def sweep_repository(
    store: Store, github: GitHub, repository_id: str, call_intake: Callable[[str], None]
) -> None:
    """Mark each pull request that differs on GitHub. Intake then asks about that one itself."""
    known = {each.id: each for each in store.pull_requests.all(repository_id=repository_id)}
    try:
        pulls = github.open_pull_requests(store.repositories.get(repository_id))
    except NotFound:
        log.warning("GitHub does not show a repository", extra={"repository": repository_id})
    else:
        live = {pull_request_id(repository_id, pull.number): pull for pull in pulls}
        for id, pull in live.items():
            if id not in known and pull.updated_at < now() - UNSEEN_RECENT:
                continue
            if id not in known or known[id].fingerprint != fingerprint(pull):
                call_intake(id)
        for id, record in known.items():
            if record.open and id not in live:
                call_intake(id)


def sweep_machines(context: Context, call_worker: Callable[[str], None]) -> None:
    """Remove what the node has and no record claims, and mark previews whose machine differs."""
    # A record is written before its machine or snapshot is made, so the node is asked first.
    machines = {machine.id: machine for machine in context.node.machines()}
    snapshots = context.node.snapshots()
    with context.store.transaction():
        previews = {each.id: each for each in context.store.previews.all(torn_down=False)}
        claimed = {id for each in previews.values() for id in snapshots_of(context.store, each)}
        claimed.update(context.store.bases.ids())

    for id in machines.keys() - previews.keys():
        log.warning("removing a machine that no preview claims", extra={"machine": id})
        context.node.remove(id)
    for snapshot in snapshots:
        borrowed = snapshot.id.startswith(BACKUP_PREFIX) and snapshot.created_at > now() - BORROWED
        if not (snapshot.template or borrowed or snapshot.id in claimed):
            context.node.remove_snapshot(snapshot.id)
    for preview in previews.values():
        machine = machines.get(preview.id)
        awake = machine is not None and machine.state == "running"
        differs = preview.release and (machine is None or awake != (preview.state is State.RUNNING))
        if differs or newly_blocked(preview, machine):
            call_worker(preview.id)


def watch_memory(context: Context) -> None:
    """The budget cannot know what the host's other programs take."""
    node = context.node.info()
    if node.free_memory < node.total_memory * MEMORY_FLOOR and context.memory.shed():
        log.warning("the host is short of memory, so a preview is put to sleep")


def collect_records(context: Context) -> None:
    store = context.store
    store.deliveries.delete_older(now() - DELIVERIES_KEPT, handled=True)
    store.audit.delete_older(now() - AUDIT_KEPT)
    for token in store.tokens.all():
        if token.expires_at < now():
            store.tokens.delete(id=token.id)
    for status in ("succeeded", "failed"):
        store.commands.delete_older(now() - DELIVERIES_KEPT, status=status)
    for preview in store.previews.all(torn_down=True):
        if preview.removed_at and preview.removed_at < now() - REMOVED_KEPT:
            store.previews.delete(id=preview.id)
    for preview in store.previews.all(state=State.EXPIRED, pull_request_id=None, removed_at=None):
        forgotten = preview.active_at < now() - context.settings.limits.expire_after - REMOVED_KEPT
        if forgotten and not store.checkpoints.count(preview_id=preview.id):
            context.previews.remove(preview)
    bases.collect(context)
    live = store.previews.all(torn_down=False)
    for preview in live:
        for deploy in store.deploys.all(preview_id=preview.id)[:-DEPLOYS_KEPT]:
            context.logs.remove(deploy)
            store.deploys.delete(id=deploy.id)
    context.mirrors.collect({preview.origin for preview in live})
