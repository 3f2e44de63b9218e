"""Asking for comparisons, and accepting what they found. `worker.py` makes them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from previewer.common.config.project import MIGRATE
from previewer.common.errors import Conflict, PreviewerError
from previewer.server import policy
from previewer.server.deploy.outcome import Succeeded
from previewer.server.machines.backend import Backend
from previewer.server.machines.claims import discard_snapshot
from previewer.server.model import (
    Base,
    Checkpoint,
    Command,
    Comparison,
    Deploy,
    Preview,
    Release,
)
from previewer.server.previews import checkpoints
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.validation import require_data
from previewer.server.source.commit import abbreviates
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

MAX_WAITING = 10
# How many comparisons are kept, besides those that a check may still rest on.
KEPT = 10


@dataclass(frozen=True, kw_only=True)
class Comparisons:
    store: Store
    previews: PreviewRecords
    backend: Backend
    mirrors: GitMirrors
    call_worker: Callable[[str], None]

    def after_deploy(self, preview: Preview, deploy: Deploy, outcome: Succeeded) -> None:
        """Snapshot the machine for a comparison, if the deploy has migrated.

        Call this before traffic resumes, so that no visitor's write counts as the migration's.
        """
        release, start = outcome.release, self._start_of(deploy, outcome)
        if not deploy.migrates or not (start or self._brings_migrations(preview, release)):
            return
        had = start.release.applied.items() if start else ()
        applied = {
            path: id for path, id in release.applied.items() if (path, id) not in had or not path
        }
        ran = (each for each in deploy.steps if (each.name, each.status) == (MIGRATE, "passed"))
        comparison = _new(preview, start, release).model_copy(
            update={
                "deploy_id": deploy.id,
                "migrations": applied,
                "seconds": next((each.seconds for each in ran), None),
            }
        )
        self._add(preview, comparison)
        try:
            if start is None:
                raise Conflict("It began with a new database, since no base fitted it.")
            self._check_room(preview, comparison.id)
            self.backend.capture(preview.id, comparison.id)
        except PreviewerError as error:
            self.finish(comparison, error=error.message)

    def diff(self, preview: Preview, command: Command) -> None:
        """Ask for a comparison of a checkpoint with the present data, under the command's id."""
        release = require_data(preview)
        checkpoint = checkpoints.find(self.store, preview, command.name or "")
        self._check_room(preview, command.id)
        self.backend.capture(preview.id, command.id)
        comparison = _new(preview, checkpoint, release)
        with self.store.transaction():
            self._add(preview, comparison.model_copy(update={"id": command.id}))
            self.previews.finish(command)

    def wake_all(self) -> None:
        for id in self.store.comparisons.ids(finished=False):
            self.call_worker(id)

    def wake(self, preview_id: str) -> None:
        """Queue a preview's unfinished comparisons."""
        for id in self.store.comparisons.ids(preview_id=preview_id, finished=False):
            self.call_worker(id)

    def record(self, comparison: Comparison, **results: Any) -> Comparison:
        with self.store.transaction():
            self.previews.report_on(self.store.previews.get(comparison.preview_id))
            comparison = self.store.comparisons.update(comparison.id, measured=True, **results)
            if comparison.changed_values and comparison.deploy_id and comparison.before_id:
                checkpoints.protect(self.store, comparison.before_id)
            return comparison

    def finish(self, comparison: Comparison, **results: object) -> None:
        with self.store.transaction():
            self.record(comparison, finished=True, **results)
            discard_snapshot(self.store, comparison.id, "its comparison is finished")

    def drop(self, comparison: Comparison, reason: str) -> None:
        with self.store.transaction():
            self.store.comparisons.delete(id=comparison.id)
            self.previews.report_on(self.store.previews.get(comparison.preview_id))
            if not comparison.finished:
                discard_snapshot(self.store, comparison.id, reason)

    def accept(self, preview: Preview, sha: str, login: str) -> None:
        """Accept the losses and conversions of the commit that was last deployed.

        The commit is named, so that nobody accepts what a later push has done.
        """
        with self.store.transaction():
            built = self.store.deploys.last(owner_id=preview.id, status="succeeded")
            release = built and built.release
            held = self.store.comparisons.all(preview_id=preview.id)
            if not (release and abbreviates(sha, release.sha)):
                raise Conflict(
                    f"`{sha}` does not name the commit that was last deployed.",
                    "Read what the comment says of that one, and use the command that it gives.",
                )
            if not all(each.measured for each in policy.still_applied(held, release)):
                raise Conflict("Its migrations are still being measured.", "Wait for the result.")
            if not (losses := policy.unaccepted(held, release, isolated=preview.isolated)):
                raise Conflict("There is no loss to accept.")
            for each in losses:
                self.record(each, accepted_by=login)

    def _start_of(self, deploy: Deploy, outcome: Succeeded) -> Checkpoint | Base | None:
        kept = self.store.checkpoints.last(id=deploy.id, reason="migration")
        return outcome.checkpoint or outcome.base or kept

    def _brings_migrations(self, preview: Preview, release: Release) -> bool:
        """Whether a pull request has any migration that its default branch lacks."""
        mirror = self.mirrors[preview.origin]
        with suppress(PreviewerError):
            if preview.pull_request_id and (default := mirror.default_sha()):
                known = mirror.files(default, self.previews.limits.source)
                return any(known.get(path) != id for path, id in release.applied.items() if path)
        return False

    def _check_room(self, preview: Preview, id: str) -> None:
        others = set(self.store.comparisons.ids(preview_id=preview.id, finished=False)) - {id}
        if len(others) >= MAX_WAITING:
            raise Conflict(f"{MAX_WAITING} comparisons of {preview.name} are waiting already.")

    def _add(self, preview: Preview, comparison: Comparison) -> None:
        with self.store.transaction():
            earlier = self.store.comparisons.all(preview_id=preview.id)
            gated = policy.still_applied(earlier, comparison.after) if preview.follows_head else []
            if preview.branch_id:
                gated = policy.made_by(gated, comparison.after.sha)
            needed = [each for each in gated if preview.isolated or each.outcome != "kept"]
            for each in earlier[:-KEPT]:
                if each.finished and each not in needed:
                    self.drop(each, "retention")
            if comparison.deploy_id and not preview.follows_head:
                # With no check to rest on them, only the last of a run of saves is of interest.
                for each in earlier:
                    if each.deploy_id and not each.measured:
                        self.drop(each, "a later deploy has migrated")
            self.store.comparisons.add(comparison)
            self.store.after_commit(lambda: self.wake(preview.id))


def _new(preview: Preview, start: Checkpoint | Base | None, after: Release) -> Comparison:
    return Comparison(
        preview_id=preview.id,
        before_id=start.id if start else None,
        checkpoint=start.name if isinstance(start, Checkpoint) else None,
        before=start.release if start else None,
        after=after,
    )
