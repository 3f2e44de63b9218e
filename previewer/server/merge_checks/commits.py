"""What git says of a pull request and the default branch: who has new migrations, and conflicts."""

import hashlib
import json
from functools import lru_cache

from previewer.common.config.patterns import select
from previewer.common.config.project import MIGRATE, Project
from previewer.common.config.settings import Limits
from previewer.server.model import MergeResult
from previewer.server.source.migrations.layouts import find_migrations
from previewer.server.source.mirror import Files, GitMirrors

MAX_CONFLICTS, MAX_PATH = 20, 300


class Commits:
    def __init__(self, mirrors: GitMirrors, limits: Limits) -> None:
        self._mirrors = mirrors
        self._limits = limits
        # Each change of a preview asks again, and the answers for given commits never change.
        self.migrations_key = lru_cache(1024)(self._migrations_key)
        self._migrations = lru_cache(16)(self._read_migrations)

    def default_sha(self, origin: str) -> str | None:
        return self._mirrors[origin].default_sha()

    def has(self, origin: str, sha: str) -> bool:
        return self._mirrors[origin].has(sha)

    def merge(self, origin: str, sha: str, onto: str) -> str | MergeResult:
        """Return the id of the merged commit, or the result that names the conflicts."""
        merged = self._mirrors[origin].merge(sha, onto, self._limits.source)
        if merged.sha:
            return merged.sha
        layout = self._layout(origin, sha, onto)
        known = {*self._migrations(origin, sha, layout), *self._migrations(origin, onto, layout)}
        paths = sorted(merged.conflicts, key=lambda path: path not in known)
        return MergeResult(
            status="conflicts",
            onto=onto,
            conflicts=tuple(path[:MAX_PATH] for path in paths[:MAX_CONFLICTS]),
            conflict_count=len(paths),
            migration_conflicts=len(known.intersection(paths)),
        )

    def _migrations_key(self, origin: str, sha: str, onto: str) -> str | None:
        """Return a digest of the default branch's migrations, or None if no check is needed.

        One is needed if both sides have changed migrations since they parted. Otherwise the merge
        has the migrations of one side, which that side's own deploy tries.
        """
        if (parted := self._mirrors[origin].merge_base(sha, onto)) in (None, sha, onto):
            return None
        layout = self._layout(origin, sha, onto)
        own, common, theirs = (
            self._migrations(origin, each, layout) for each in (sha, parted, onto)
        )
        adds = any(
            own.get(path) not in (common.get(path), theirs.get(path)) for path in {*own, *common}
        )
        if not adds or theirs == common:
            return None
        return hashlib.sha256(json.dumps(theirs, sort_keys=True).encode()).hexdigest()

    def _layout(self, origin: str, sha: str, onto: str) -> str:
        """Return the commit whose previewer.toml says which files are migrations."""
        return onto if self._mirrors[origin].project(onto) else sha

    def _read_migrations(self, origin: str, sha: str, layout: str) -> Files:
        mirror = self._mirrors[origin]
        project = mirror.project(layout)
        return _migrations_in(mirror.files(sha, self._limits.source), project) if project else {}


def _migrations_in(files: Files, project: Project) -> Files:
    """Return the recognised migrations, or failing that the files that `migrate` watches."""
    found = find_migrations(files, project.preview.migrations)
    step = project.steps.get(MIGRATE)
    if found.versioned or found.repeatable or not (step and step.watch):
        return found.versioned | found.repeatable
    return {path: files[path] for path in select(step.watch, files)}
