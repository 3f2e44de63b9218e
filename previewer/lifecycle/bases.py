"""Warm bases: each origin's default branch, built by a preview that never serves."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from itertools import groupby

from previewer.deploy.plan import seed_key
from previewer.lifecycle.beginning import choose_base
from previewer.lifecycle.context import Context
from previewer.lifecycle.retention import expendable_bases
from previewer.model import Base, Deploy, Preview, Release, State, now
from previewer.names import builder_name
from previewer.source.commit import Commit

log = logging.getLogger(__name__)

# Refreshes build on each other. Starting afresh picks up new images, packages and seed data.
COLD_EVERY = timedelta(days=7)
UNUSED_KEPT = timedelta(days=14)


def follow_default(context: Context, origin: str, isolated: bool) -> None:
    """Have the default branch built, as the mirror last saw it."""
    mirror, name = context.mirrors[origin], builder_name(origin, isolated)
    # The isolated build is needed even with bases off, as it writes the allowlist.
    if not (isolated or context.settings.limits.bases):
        return
    if not (sha := mirror.default_sha()) or mirror.project(sha) is None:
        return
    with context.store.transaction():
        if builder := context.store.previews.last(name=name, removed_at=None):
            context.previews.push(builder, sha)
            dump, tried = context.dump(builder), context.store.deploys.last(preview_id=builder.id)
            if dump and tried and tried.created_at.timestamp() < dump.modified < now().timestamp():
                context.previews.want(builder.id, settled_sha=None)
        else:
            context.previews.create(name, "base", origin, sha, isolated=isolated)


def is_background(context: Context, preview: Preview) -> bool:
    """Every builder's work is, unless isolated previews are waiting for it."""
    return preview.source == "base" and not _lacks_allowlist(context, preview)


def must_wait(context: Context, preview: Preview) -> bool:
    """Whether the default branch has first to show which hosts a build needs."""
    if preview.source == "base" or not _lacks_allowlist(context, preview):
        return False
    follow_default(context, preview.origin, isolated=True)
    name = builder_name(preview.origin, isolated=True)
    return bool(context.store.previews.count(name=name, removed_at=None))


def _lacks_allowlist(context: Context, preview: Preview) -> bool:
    return preview.isolated and not context.store.allowlists.count(id=preview.origin)


def find(
    context: Context, preview: Preview, commit: Commit, variables: Mapping[str, str]
) -> Base | None:
    runtime = context.node.info().runtime
    bases = context.store.bases.all(
        origin=preview.origin, isolated=preview.isolated, runtime=runtime
    )
    if preview.source == "base":
        bases = [each for each in bases if each.cold_at > now() - COLD_EVERY]
    mirror = context.mirrors[preview.origin]
    return choose_base(
        bases, commit, seed_key(commit, variables), lambda sha: mirror.is_ancestor(sha, commit.sha)
    )


def publish(
    context: Context, builder: Preview, record: Deploy, release: Release, parent: Base | None
) -> None:
    """Record the snapshot that a builder's deploy took. The builder's machine is then dropped."""
    context.store.bases.add(
        Base(
            id=record.id,
            origin=builder.origin,
            isolated=builder.isolated,
            runtime=context.store.previews.get(builder.id).runtime,
            release=release,
            cold_at=parent.cold_at if parent else now(),
        )
    )
    context.previews.record(builder.id, state=State.ASLEEP, settled_sha=record.sha, error=None)


def collect(context: Context) -> None:
    """Forget the bases that are not needed. The sweep removes their snapshots."""
    store = context.store

    def family(base: Base) -> tuple[str, bool]:
        return base.origin, base.isolated

    with store.transaction():
        for _, members in groupby(sorted(store.bases.all(), key=family), family):
            bases = list(members)
            unused = [each for each in bases if each.used_at < now() - UNUSED_KEPT]
            for base in (*unused, *expendable_bases(bases, context.settings.limits.bases)):
                store.bases.delete(id=base.id)
        for builder in store.previews.all(source="base", removed_at=None):
            idle = builder.active_at < now() - UNUSED_KEPT
            if idle and not store.bases.count(origin=builder.origin, isolated=builder.isolated):
                context.previews.remove(builder)


def forget(context: Context, base: Base) -> None:
    """Its snapshot is gone from the node, so the default branch is built again."""
    log.warning("a base is gone from its node", extra={"origin": base.origin})
    with context.store.transaction():
        context.store.bases.delete(id=base.id)
        name = builder_name(base.origin, base.isolated)
        for builder in context.store.previews.all(name=name, removed_at=None):
            context.previews.want(builder.id, settled_sha=None)
