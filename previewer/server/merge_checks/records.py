"""Keeping each pull request's merge check in step with its head and with the default branch."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from previewer.common.errors import PreviewerError
from previewer.server import policy
from previewer.server.merge_checks.commits import Commits
from previewer.server.model import Deploy, MergeCheck, MergeResult, Preview, PullRequest, now
from previewer.server.previews.records import PreviewRecords
from previewer.server.runloop.locks import Locks
from previewer.server.store import Store

log = logging.getLogger(__name__)

# What stands for the digest of migrations that could not be read.
_UNREADABLE = "unreadable"


@dataclass(frozen=True, kw_only=True)
class MergeChecks:
    store: Store
    previews: PreviewRecords
    commits: Commits
    # The first queues a pull request for `update`, and the second the worker that makes the runs.
    call_update: Callable[[str], None]
    call_worker: Callable[[], None]
    _updating: Locks = field(default_factory=Locks)

    def queue_all(self) -> None:
        for id in self.store.pull_requests.ids(open=True):
            self.call_update(id)
        self.call_worker()

    def queue_repository(self, repository_id: str) -> None:
        for id in self.store.pull_requests.ids(repository_id=repository_id, open=True):
            self.call_update(id)

    def before_success(self, preview: Preview) -> None:
        """Record that a run is due before the deploy counts, so no check passes in between."""
        if preview.pull_request_id:
            # The end of the deploy queues the pull request again.
            with suppress(PreviewerError, OSError):
                self.update(preview.pull_request_id)

    def update(self, pull_request_id: str) -> None:
        """Record whether a pull request needs a run, or conflicts. This can be repeated."""
        store = self.store
        with self._updating[pull_request_id]:
            if (preview := store.previews.last(pull_request_id=pull_request_id)) is None:
                return
            known = store.merge_checks.last(id=preview.id)
            wanted = self._wanted(preview, store.pull_requests.get(pull_request_id), known)
            if wanted != known:
                self._replace(preview.id, known, wanted)
        if any(each and each.due_since for each in (known, wanted)):
            self.call_worker()

    def may_run(self, check: MergeCheck) -> bool:
        """Whether the commit may run now. A fork's may only if it is the one that was approved."""
        preview = self.store.previews.last(id=check.id)
        pull = self.store.pull_requests.last(id=preview.pull_request_id) if preview else None
        return bool(preview and pull and _runnable_sha(preview, pull) == check.sha)

    def last_deploy(self, preview_id: str, sha: str) -> Deploy | None:
        """Return the commit's last deploy that has succeeded or failed."""
        deploys = reversed(self.store.deploys.all(owner_id=preview_id, sha=sha))
        return next((each for each in deploys if each.status in ("succeeded", "failed")), None)

    def is_current(self, check: MergeCheck) -> bool:
        """Whether a run is still due for the same commit and the same migrations."""
        same = {"sha": check.sha, "migrations_key": check.migrations_key}
        stored = self.store.merge_checks.last(id=check.id)
        return bool(stored and stored.due_since and same.items() <= vars(stored).items())

    def count_tries(self, check: MergeCheck, tries: int) -> None:
        with self.store.transaction():
            if self.is_current(check):
                self.store.merge_checks.update(check.id, tries=tries)

    def finish(self, check: MergeCheck, result: MergeResult) -> None:
        """Record a run's result, unless a push or the default branch has outdated it."""
        with self.store.transaction():
            if self.is_current(check):
                result = self._dated(check, result)
                self.store.merge_checks.update(check.id, result=result, due_since=None, tries=0)
                self.previews.report_on(self.store.previews.get(check.id))

    def _wanted(
        self, preview: Preview, pull: PullRequest, known: MergeCheck | None
    ) -> MergeCheck | None:
        origin, target = preview.origin, self.store.repositories.get(pull.repository_id)
        if pull.base_branch != target.default_branch or preview.spec.removed_at:
            return None
        known = known if known and known.sha == pull.head_sha else None
        if (sha := _runnable_sha(preview, pull)) is None:
            # Closing a pull request, or making it a draft, must not turn a failure into a pass.
            return _without_run(known) if known and known.problem else None
        deploy = self.last_deploy(preview.id, sha)
        if deploy and deploy.status == "failed":
            return None
        if (onto := self.commits.default_sha(origin)) is None:
            # The mirror was lost, and the next sweep fetches it again.
            return known
        try:
            key = self.commits.migrations_key(origin, sha, onto)
        except PreviewerError as error:
            log.warning("a merge check cannot read its commits", extra={"error": str(error)})
            if not (deploy and deploy.release and deploy.release.applied):
                return known
            if not self.commits.has(origin, sha):
                # The next sweep fetches it again.
                return known
            # The run meets the same error, and reports that nothing could be checked.
            key = _UNREADABLE
        if key is None:
            return None
        if known and known.migrations_key == key and not _is_outdated(known, onto, deploy):
            return known
        return self._renewed(origin, onto, key, known or _new(preview.id, sha, key))

    def _renewed(self, origin: str, onto: str, key: str, check: MergeCheck) -> MergeCheck:
        """Return the check with git's conflicts, which need no machine, or with a run due."""
        changes = {"migrations_key": key, "tries": 0, "due_since": check.due_since or now()}
        # The run merges again, and reports it if git cannot.
        with suppress(PreviewerError):
            if isinstance(merged := self.commits.merge(origin, check.sha, onto), MergeResult):
                changes |= {"result": self._dated(check, merged), "due_since": None}
            elif check.result and check.result.status != "fails":
                changes |= {"result": None}
        return check.model_copy(update=changes)

    def _dated(self, check: MergeCheck, result: MergeResult) -> MergeResult:
        deploy = self.last_deploy(check.id, check.sha)
        return result.model_copy(update={"deploy_id": deploy.id if deploy else None})

    def _replace(self, id: str, known: MergeCheck | None, wanted: MergeCheck | None) -> None:
        store = self.store
        with store.transaction():
            if (preview := store.previews.last(id=id)) is None:
                return
            # If a run has ended meanwhile, the report brings the pull request here again.
            if store.merge_checks.last(id=id) == known:
                store.merge_checks.delete(id=id)
                if wanted:
                    store.merge_checks.add(wanted)
            self.previews.report_on(preview)


def _new(preview_id: str, sha: str, key: str) -> MergeCheck:
    return MergeCheck(id=preview_id, sha=sha, migrations_key=key)


def _without_run(check: MergeCheck) -> MergeCheck:
    """Return the check with no run due. An empty key makes up for that run when it can."""
    changes = {"due_since": None, "migrations_key": ""} if check.due_since else {}
    return check.model_copy(update=changes)


def _runnable_sha(preview: Preview, pull: PullRequest) -> str | None:
    """Return the pull request's head, if its preview is to run that commit."""
    spec = preview.spec
    if not pull.open or spec.closed_at or spec.removed_at or spec.suspended:
        return None
    return spec.sha if spec.sha == pull.head_sha == policy.buildable_sha(pull) else None


def _is_outdated(check: MergeCheck, onto: str, deploy: Deploy | None) -> bool:
    """Whether a problem may be gone, although the migrations on both sides are the same."""
    if check.due_since or (problem := check.problem) is None:
        return False
    if problem.status == "conflicts":
        return problem.onto != onto
    redeployed = deploy is not None and deploy.id != problem.deploy_id
    return redeployed or bool(problem.inconclusive and problem.onto != onto)
