"""Recording what a default branch says, and having a change of its rules take effect at once."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from previewer.common.errors import PreviewerError
from previewer.server.machines.claims import live_workloads
from previewer.server.model import DefaultBranch, source_of
from previewer.server.previews.hooks import Hooks
from previewer.server.runloop.locks import Locks
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store
from previewer.server.store.rules import rules_of


@dataclass(frozen=True, kw_only=True)
class DefaultBranches:
    store: Store
    mirrors: GitMirrors
    hooks: Hooks
    call_firewall: Callable[[str], None]
    call_worker: Callable[[str], None]
    _reading: Locks = field(default_factory=Locks)

    def read(self, origin: str) -> None:
        """Record the default branch's project from the mirror, which has just been fetched."""
        store, mirror = self.store, self.mirrors[origin]
        with self._reading[origin]:
            sha, before = mirror.default_sha(), store.default_branches.last(id=origin)
            project = mirror.project(sha) if sha else None
            # A mirror that was lost, and then met a broken file, must not loosen the rules.
            if before and (sha is None or project == before.project):
                return
            with store.transaction():
                old = rules_of(store, origin)
                store.default_branches.put(DefaultBranch(id=origin, project=project))
                new = rules_of(store, origin)
                # A fork needs no file of its own once the default branch has one.
                changed = old.options != new.options or bool(old.project) != bool(new.project)
                if changed and old.repository:
                    self.hooks.rules_changed(old.repository.id)
        for owner in map(store.workload, live_workloads(store)):
            if source_of(owner.origin) == origin:
                self.call_firewall(owner.id)
                if owner.provenance == "bot":  # it may have lost the trust that a container needs
                    self.call_worker(owner.id)

    def read_all(self) -> None:
        """Read the default branch of each origin that has previews.

        The database may be behind the mirrors, after a kill, an upgrade or a recovery.
        """
        for origin in sorted({each.origin for each in self.store.previews.all(gone=False)}):
            with suppress(PreviewerError):
                if self.mirrors[origin].exists():
                    self.read(origin)
