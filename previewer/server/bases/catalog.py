"""The bases that exist, and the builders that are asked for more."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby

from previewer.common.config.settings import Limits
from previewer.common.errors import NotFound
from previewer.common.names import builder_name
from previewer.server.bases.choice import choose_base, expendable_bases
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.plan import seed_key
from previewer.server.machines.backend import Backend, is_cached
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.claims import discard_snapshot
from previewer.server.machines.keys import new_keys
from previewer.server.model import Base, Builder, Command, Workload, now
from previewer.server.source.commit import Commit
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

log = logging.getLogger(__name__)

UNUSED_KEPT = timedelta(days=14)


def no_builder(name: str) -> NotFound:
    return NotFound(f"There is no builder {name[:200]}.", "`previewer bases` lists them.")


@dataclass(frozen=True, kw_only=True)
class Bases:
    limits: Limits
    store: Store
    backend: Backend
    boundary: Boundary
    mirrors: GitMirrors
    deploy_inputs: DeployInputs
    call_builder: Callable[[str], None]
    # Called with the origin when its previews get their first base, or lose their last.
    on_availability: Callable[[str], None]

    def builder_for(self, origin: str, isolated: bool) -> Builder | None:
        return self.store.builders.last(name=builder_name(origin, isolated), removed_at=None)

    def follow_default(self, origin: str, isolated: bool) -> None:
        """Have the default branch built, as the mirror last saw it."""
        mirror = self.mirrors[origin]
        # The isolated build is needed even with bases off, as it writes the allowlist.
        if not (isolated or self.limits.bases):
            return
        if not (sha := mirror.default_sha()) or mirror.project(sha) is None:
            return
        with self.store.transaction():
            if (builder := self.builder_for(origin, isolated)) is None:
                self._call(self.store.builders.add(_new_builder(origin, isolated, sha)))
            elif sha != builder.sha or self._has_new_dump(builder) or self._holds_too_much(builder):
                self._rebuild(builder, sha)

    def lacks_allowlist(self, owner: Workload) -> bool:
        return owner.isolated and not self.store.allowlists.count(id=owner.origin)

    def must_wait(self, preview: Workload) -> bool:
        """Whether the preview must wait for the default branch's build to learn the allowlist."""
        if not self.lacks_allowlist(preview):
            return False
        self.follow_default(preview.origin, isolated=True)
        return self.builder_for(preview.origin, isolated=True) is not None

    def end_wait(self, preview: Workload) -> None:
        """Notify the builder, which may have been waiting for this preview's deploy to succeed."""
        builder = self.builder_for(preview.origin, preview.isolated)
        if builder and (not builder.settled or builder.retry_at):
            self._call(builder)

    def find(
        self,
        owner: Workload,
        commit: Commit,
        variables: Mapping[str, str],
        *,
        max_age: timedelta | None = None,
    ) -> Base | None:
        """Return the best base for this commit, and mark it as used."""
        if not owner.uses_bases:
            return None
        runtime = self.boundary.runtime_for_new(owner, commit.project)
        mirror = self.mirrors[owner.origin]
        bases = self.store.bases.all(origin=owner.origin, isolated=owner.isolated, runtime=runtime)
        bases = [each for each in bases if not max_age or each.cold_at > now() - max_age]
        # A secret or a dump that was taken away is still on the disks of older bases.
        due = self.deploy_inputs.due(owner)
        bases = [each for each in bases if each.holds <= due]
        key = seed_key(commit, variables)
        while base := choose_base(
            bases, commit, key, lambda sha: mirror.is_ancestor(sha, commit.sha)
        ):
            if is_cached(self.backend, base.id) and self._mark_used(base):
                return base
            self._forget(base)
            bases.remove(base)
        return None

    def reset(self, builder: Builder) -> Command:
        """Return a pending command that has the builder build from nothing."""
        with self.store.transaction():
            if self.store.builders.get(builder.id).removed_at:
                raise no_builder(builder.name)
            waiting = self.store.commands.last(
                owner_id=builder.id, status="pending", deploy_id=None
            )
            self._call(self.store.builders.update(builder.id, active_at=now()))
            return waiting or self.store.commands.add(Command(owner_id=builder.id, kind="reset"))

    def remove(self, builder: Builder) -> None:
        """Remove the builder, with its bases and the allowlist that it has learned."""
        self.store.reserve.release_if_full()
        with self.store.transaction():
            for base in self.store.bases.all(origin=builder.origin, isolated=builder.isolated):
                self._delete(base, "its builder was removed")
            if builder.isolated:
                self.store.allowlists.delete(id=builder.origin)
            self._call(self.store.builders.update(builder.id, removed_at=now()))

    def rebuild(self, builder: Builder) -> None:
        with self.store.transaction():
            builder = self.store.builders.get(builder.id)
            self._rebuild(builder, builder.sha)

    def drop_seeded(self, origin: str) -> None:
        """Delete the origin's bases that were given a dump."""
        with self.store.transaction():
            for base in (
                each for each in self.store.bases.all(origin=origin) if "dump" in each.holds
            ):
                self._delete(base, "the dump's mask file has changed")

    def collect(self) -> None:
        """Give up the bases and builders that are not needed."""
        store = self.store

        def family(base: Base) -> tuple[str, bool]:
            return base.origin, base.isolated

        with store.transaction():
            for _, members in groupby(sorted(store.bases.all(), key=family), family):
                bases = list(members)
                unused = [each for each in bases if each.used_at < now() - UNUSED_KEPT]
                for base in (*unused, *expendable_bases(bases, self.limits.bases)):
                    if not store.comparisons.count(before_id=base.id, finished=False):
                        self._delete(base, "retention of bases")
            for builder in store.builders.all(removed_at=None):
                idle = builder.active_at < now() - UNUSED_KEPT
                if idle and not store.bases.count(origin=builder.origin, isolated=builder.isolated):
                    self.remove(builder)

    def _has_new_dump(self, builder: Builder) -> bool:
        dump, tried = self.deploy_inputs.dump(builder), self.store.deploys.last(owner_id=builder.id)
        return bool(
            dump and tried and tried.created_at.timestamp() < dump.modified < now().timestamp()
        )

    def _holds_too_much(self, builder: Builder) -> bool:
        """Whether the builder's newest base has secrets or a dump that previews no longer get."""
        base = self.store.bases.last(origin=builder.origin, isolated=builder.isolated)
        idle = builder.settled and not builder.error
        return bool(base and idle and not base.holds <= self.deploy_inputs.due(builder))

    def _mark_used(self, base: Base) -> bool:
        with self.store.transaction():
            self.store.bases.update_each([base.id], used_at=now())
            return bool(self.store.bases.count(id=base.id))

    def _forget(self, base: Base) -> None:
        """Delete a base whose snapshot is gone from the node, and rebuild the default branch."""
        log.warning("a base is gone from its node", extra={"origin": base.origin})
        with self.store.transaction():
            self._delete(base, "the base was not found")
            if builder := self.builder_for(base.origin, base.isolated):
                self._rebuild(builder, builder.sha)

    def add(self, base: Base) -> None:
        if not self.store.bases.count(origin=base.origin, isolated=base.isolated):
            self.on_availability(base.origin)
        self.store.bases.add(base)

    def _delete(self, base: Base, reason: str) -> None:
        self.store.bases.delete(id=base.id)
        discard_snapshot(self.store, base.id, reason)
        if not self.store.bases.count(origin=base.origin, isolated=base.isolated):
            self.on_availability(base.origin)

    def _rebuild(self, builder: Builder, sha: str) -> None:
        self._call(
            self.store.builders.update(
                builder.id,
                sha=sha,
                generation=builder.generation + 1,
                failures=0,
                retry_at=None,
                active_at=now(),
            )
        )

    def _call(self, builder: Builder) -> None:
        self.store.after_commit(lambda: self.call_builder(builder.id))


def _new_builder(origin: str, isolated: bool, sha: str) -> Builder:
    return Builder(
        name=builder_name(origin, isolated),
        origin=origin,
        keys=new_keys(),
        provenance="default_branch",
        isolated=isolated,
        sha=sha,
    )
