"""What people ask of previews. Each request is checked at once, and stored for the worker to do."""

from collections.abc import Mapping
from dataclasses import dataclass

from previewer.server.machines.firewall import Firewall
from previewer.server.model import (
    DEPLOYING_COMMANDS,
    EMPTY_ORIGIN,
    ORPHAN_ORIGIN,
    Command,
    CommandKind,
    Phase,
    Preview,
    Spec,
    now,
)
from previewer.server.previews import ownership, spec, transitions
from previewer.server.previews.env import changed_env
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.validation import check_command
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

EMPTY_PROJECT = "# The URL leads to whatever listens on this port.\nprocesses.web.port = 8000\n"


@dataclass(frozen=True, kw_only=True)
class PreviewService:
    store: Store
    previews: PreviewRecords
    lookup: PreviewLookup
    mirrors: GitMirrors
    firewall: Firewall

    def create_empty(
        self,
        name: str,
        *,
        isolated: bool,
        public: bool = False,
        by: str | None = None,
        egress: tuple[str, ...] | None = None,
        token_id: str | None = None,
    ) -> Command:
        wanted = Spec(
            self.mirrors[EMPTY_ORIGIN].add_empty(EMPTY_PROJECT),
            generation=1,
            egress=egress,
            public=frozenset() if public else None,
        )
        with self.store.transaction():
            preview = self.previews.create(
                name, "empty", EMPTY_ORIGIN, wanted, isolated=isolated, maker=by, token_id=token_id
            )
            return self.previews.command(preview, "deploy", by=by)

    def submit(
        self,
        reference: str,
        kind: CommandKind,
        name: str | None = None,
        checkpoint: str | None = None,
        *,
        by: str | None = None,
        token_id: str | None = None,
    ) -> Command:
        with self.store.transaction():
            pull = self.lookup.dismissed(reference) if kind in DEPLOYING_COMMANDS else None
            owner = self.previews.create_for(pull) if pull else self.lookup.find(reference)
            name, checkpoint = (each and each.strip().lower() for each in (name, checkpoint))
            if kind == "wake" and owner.status.phase is Phase.EXPIRED:
                kind, name = _wake_command(owner)
            check_command(self.store, self.previews, owner, kind, name or "", checkpoint)
            return self.previews.command(owner, kind, name, checkpoint, by=by, token_id=token_id)

    def pin(self, preview: Preview, pinned: bool, *, by: str | None = None) -> Command | None:
        """Pin or unpin the preview. Return the command that revives it, if it has expired."""
        with self.store.transaction():
            preview = self.store.previews.get(preview.id)
            if preview.spec.closed_at and preview.spec.pinned and not pinned:
                # The shorter wait may be over already, and nobody asked for a deletion.
                self.previews.wait_from(preview.id, now())
            expired = preview.status.phase is Phase.EXPIRED and not preview.spec.closed_at
            revived = self.submit(preview.name, "wake", by=by) if pinned and expired else None
            self.previews.touch(preview.id)
            self.previews.want(preview.id, spec.pinned, pinned)
            return revived

    def remove(self, preview: Preview) -> None:
        self.store.reserve.release_if_full()
        self.previews.dismiss(preview)

    def set_egress(self, preview: Preview, hosts: tuple[str, ...] | None) -> None:
        """Override the preview's egress rules at once, whatever its worker does.

        None undoes that.
        """
        had = self.firewall.reach(preview)
        with self.store.transaction():
            if hosts != preview.spec.egress:
                ownership.note_egress(self.store, preview.id, hosts, had)
            self.previews.want(preview.id, spec.egress_set, hosts)
        self.firewall.apply(preview.id, forget=True)
        self.firewall.apply_to_scratch(preview.id)
        self.previews.record(preview.id, transitions.hosts_blocked, ())

    def change_env(
        self, preview: Preview, changes: Mapping[str, str | None], *, by: str | None = None
    ) -> Command | None:
        """Change the preview's variables, and return the command that applies them, if any can.

        A value of None removes its variable.
        """
        with self.store.transaction():
            preview = self.store.previews.get(preview.id)
            self.previews.want(preview.id, spec.env_set, changed_env(preview, changes))
            if any(value is not None for value in changes.values()):
                ownership.note_variables(self.store, preview.id)
            if preview.spec.closed_at:
                return None
            if preview.status.release or preview.status.phase is Phase.DEPLOYING:
                return self.submit(preview.name, "restart", by=by)
            # The variable may be what its first deploy lacked.
            failed = preview.status.phase is Phase.FAILED
            return self.submit(preview.name, "deploy", by=by) if failed else None


def _wake_command(expired: Preview) -> tuple[CommandKind, str | None]:
    """Return the kind and name of the command that wakes an expired preview.

    The commit that it served is restored, since a newer one could migrate or rewind its data.
    """
    served = expired.status.fallback_release
    if served and (served.sha != expired.spec.sha or expired.origin == ORPHAN_ORIGIN):
        return "restore", expired.status.fallback
    return "deploy", None
