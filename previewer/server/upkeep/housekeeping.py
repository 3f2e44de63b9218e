"""Dropping records, logs and mirrors that have had their time."""

from dataclasses import dataclass
from datetime import timedelta

from previewer.common.config.settings import Limits
from previewer.server import policy
from previewer.server.deploy.logs import DeployLogs
from previewer.server.machines.backend import Backend
from previewer.server.machines.claims import live_workloads
from previewer.server.model import (
    REPOSITORY_ORIGIN,
    UPLOAD_ORIGIN,
    Builder,
    Phase,
    Preview,
    is_scratch,
    now,
    source_of,
)
from previewer.server.previews import checkpoints, spec
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.retention import AUDIT_KEPT, NEWEST_KEPT, REMOVED_KEPT
from previewer.server.previews.stamps import is_ahead
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

# The code host redelivers for up to a week.
DELIVERIES_KEPT = timedelta(days=7)
RECEIPTS_KEPT = timedelta(days=1)
# A certificate lasts no longer, and a view's name is worth keeping only for its certificate.
CERTIFICATES_KEPT = timedelta(days=90)
DEPLOYS_KEPT = 20
# How many of a preview's events are kept, and of its commands that are over a week old.
HISTORY_KEPT = 100


@dataclass(frozen=True, kw_only=True)
class Housekeeping:
    limits: Limits
    store: Store
    previews: PreviewRecords
    backend: Backend
    mirrors: GitMirrors
    logs: DeployLogs

    def run(self) -> None:
        self._drop_old_rows()
        self._drop_removed_owners()
        self._trim_history()
        self._drop_old_removals()
        if self._knows_every_machine():
            self._prune_checkpoints()
            self._remove_forgotten_previews()
            self._trim_mirrors()

    def _knows_every_machine(self) -> bool:
        """Whether the database knows every machine, and is behind none.

        If not, this may be the wrong database, which cannot say what is still needed.
        """
        for machine in self.backend.machines():
            preview = self.store.previews.last(id=machine.id)
            known = preview or is_scratch(machine.id) or self.store.builders.count(id=machine.id)
            if not known or (preview and is_ahead(machine, preview)):
                return False
        return True

    def _drop_old_rows(self) -> None:
        store = self.store
        store.deliveries.delete_older(now() - DELIVERIES_KEPT, handled=True)
        store.audit.delete_older(now() - AUDIT_KEPT)
        for token in store.tokens.all():
            if token.expires_at < now():
                store.tokens.delete(id=token.id)
        for certificate in store.certificates.all():
            if certificate.asked_at < now() - CERTIFICATES_KEPT:
                store.certificates.delete(id=certificate.id)
        store.leases.delete_older(now() - CERTIFICATES_KEPT)
        store.receipts.delete_older(now() - RECEIPTS_KEPT)

    def _drop_old_removals(self) -> None:
        """Delete old records of removed snapshots.

        A record stays while its snapshot is still there, which would otherwise become an orphan for
        ever.
        """
        long_ago = now() - REMOVED_KEPT
        old = {e.id for e in self.store.removals.all(preview_id=None) if e.created_at < long_ago}
        left = {each.id for each in self.backend.snapshots()} if old else set()
        with self.store.transaction():
            for id in sorted(old - left):
                self.store.removals.delete(id=id)

    def _drop_removed_owners(self) -> None:
        store, long_ago = self.store, now() - REMOVED_KEPT
        removed = [(each.id, each.spec.removed_at) for each in store.previews.all(gone=True)]
        removed += [(each.id, each.removed_at) for each in store.builders.all(gone=True)]
        for id in (id for id, at in removed if at and at < long_ago):
            with store.transaction():
                store.deploys.delete(owner_id=id)
                store.commands.delete(owner_id=id)
                for table in (store.placements, store.previews, store.builders):
                    table.delete(id=id)
        for id in filter(is_scratch, store.placements.ids(member_id=None)):
            store.placements.delete(id=id)

    def _prune_checkpoints(self) -> None:
        """Remove sleeping previews' checkpoints whose time has passed since the last deploy."""
        store = self.store
        for id in store.previews.ids(phase=Phase.ASLEEP, removed_at=None):
            if store.checkpoints.count(preview_id=id) > NEWEST_KEPT:
                with store.transaction():
                    # A deploy that has just begun may be about to rewind to one.
                    if preview := store.previews.last(id=id, phase=Phase.ASLEEP):
                        checkpoints.prune(store, preview)
                        self.previews.report_on(preview)
                self.previews.call_worker(id)

    def _remove_forgotten_previews(self) -> None:
        store, long_ago = self.store, now() - self.limits.expire_after - REMOVED_KEPT
        for each in store.previews.all(phase=Phase.EXPIRED, pull_request_id=None, removed_at=None):
            has_data = each.held or store.checkpoints.count(preview_id=each.id)
            if each.active_at < long_ago and not (has_data or each.branch_id):
                self.previews.want(each.id, spec.removed)

    def _trim_history(self) -> None:
        store = self.store
        for owner_id in live_workloads(store):
            for id in store.deploys.ids(owner_id=owner_id)[:-DEPLOYS_KEPT]:
                self.logs.remove(store.deploys.get(id))
                store.deploys.delete(id=id)
            for id in store.events.ids(preview_id=owner_id)[:-HISTORY_KEPT]:
                store.events.delete(id=id)
            for each in store.commands.all(owner_id=owner_id)[:-HISTORY_KEPT]:
                if each.status != "pending" and each.created_at < now() - DELIVERIES_KEPT:
                    store.commands.delete(id=each.id)

    def _trim_mirrors(self) -> None:
        needed: dict[str, set[str]] = {}
        for owner in map(self.store.workload, live_workloads(self.store)):
            needed.setdefault(owner.origin, set()).update(self._commits_of(owner))
        for origin in list(needed):
            # The rules of a repository's uploads are read from its own mirror.
            needed.setdefault(source_of(origin), set())
        for pull in self.store.pull_requests.all(open=True):
            # A command can bring its preview back, and fetches nothing.
            if sha := policy.buildable_sha(pull):
                needed.setdefault(REPOSITORY_ORIGIN + pull.repository_id, set()).add(sha)
        self.mirrors.collect(lambda origin: origin in needed or self._is_unknown_upload(origin))
        for origin, commits in needed.items():
            # An upload holds no history, which git cannot tell from damage.
            if origin.startswith(REPOSITORY_ORIGIN):
                self.mirrors[origin].prune(commits)

    def _is_unknown_upload(self, origin: str) -> bool:
        """Whether the origin is an upload's that this database does not know.

        Its mirror is kept: the commits cannot be fetched again, and another database may need them.
        """
        store = self.store
        known = store.default_branches.count(id=origin) or store.previews.count(origin=origin)
        return origin.startswith(UPLOAD_ORIGIN) and not known

    def _commits_of(self, owner: Preview | Builder) -> set[str]:
        if isinstance(owner, Builder):
            return {owner.sha, *(b.release.sha for b in self.store.bases.all(origin=owner.origin))}
        saved = (each.release for each in self.store.checkpoints.all(preview_id=owner.id))
        held = (each.sha for each in (owner.held, *saved) if each)
        return {*held, *filter(None, [owner.spec.sha])}
