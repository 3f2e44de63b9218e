"""Turning a branch's head into what is wanted of its preview."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import count

from previewer.common.config.settings import Limits
from previewer.common.errors import Conflict
from previewer.common.names import branch_name
from previewer.common.plurals import counted
from previewer.server.model import Branch, Preview, Repository, Spec, branch_id
from previewer.server.previews import closing, spec
from previewer.server.previews.records import PreviewRecords
from previewer.server.store import Store

# How many of a repository's branches that have no preview are told why.
MAX_TOLD = 50


@dataclass(frozen=True, kw_only=True)
class BranchIntake:
    limits: Limits
    store: Store
    previews: PreviewRecords
    call_reporter: Callable[[str], None]

    def has_room(self, repository: Repository, name: str) -> bool:
        """Whether the branch has one of its repository's places, or one is free."""
        live = self.store.previews.all(
            origin=repository.origin, source="branch", closed=False, removed_at=None
        )
        placed = [each.branch for each in live if not each.spec.suspended]
        return name in placed or len(placed) < self.limits.branch_previews

    def is_dismissed(self, repository: Repository, name: str, sha: str) -> bool:
        """Whether a person removed the branch's preview, and nobody has pushed since."""
        id = branch_id(repository.id, name)
        return bool(self.store.branches.count(id=id, head_sha=sha, dismissed_sha=sha))

    def knows(self, repository: Repository, name: str, sha: str) -> bool:
        """Whether the commit is on record as the branch's head."""
        id = branch_id(repository.id, name)
        return bool(self.store.branches.count(id=id, open=True, head_sha=sha))

    def accept(self, repository: Repository, name: str, sha: str) -> bool:
        """Want the commit deployed, if the server has room. Return whether the preview is new."""
        id = branch_id(repository.id, name)
        before = self._preview(id)
        current = before and before.spec.sha == sha and not before.spec.suspended
        if current and self.store.branches.count(id=id, open=True, head_sha=sha, refusal=None):
            return False
        with self.store.transaction():
            if self.is_dismissed(repository, name, sha):
                return False
            try:
                if self._preview(id) is None:
                    self.previews.check_room("team")
            except Conflict as full:
                self.refuse(repository, name, sha, str(full))
                return False
            branch, preview = self._record(repository, name, sha)
            try:
                if preview:
                    closing.admit(self.previews, preview, sha)
                else:
                    self._create(repository, branch)
            except Conflict as full:
                self.store.branches.update(id, refusal=str(full), refusal_is_fault=True)
                return False
            return preview is None

    def refuse(self, repository: Repository, name: str, sha: str, why: str) -> None:
        """Record the fault that keeps a commit from being deployed. The preview goes on serving.

        A limit counts as a fault, since a skipped check would let an untried commit pass.
        """
        with self.store.transaction():
            if not self.is_dismissed(repository, name, sha) and self._may_tell(repository, name):
                self._record(repository, name, sha, why)

    def lose_sight(self, repository: Repository, why: str) -> None:
        """Have each preview say why pushes may be missed. The next `accept` takes that back."""
        branches = self.store.branches
        with self.store.transaction():
            for id in branches.ids(repository_id=repository.id, open=True, refusal=None):
                # A commit that is still being deployed would be told that it is not.
                if (preview := self._preview(id)) and preview.settled:
                    branches.update(id, refusal=why, refusal_is_fault=True)
                    self.previews.report_on(preview)

    def turn_away(self, repository: Repository, name: str, sha: str) -> None:
        """Record that the repository has no place for the branch."""
        limit = counted(self.limits.branch_previews, "preview")
        why = (
            f"This repository has reached its limit of {limit} of "
            "branches, which is limits.branch_previews."
        )
        with self.store.transaction():
            self.refuse(repository, name, sha, why)
            if preview := self._preview(branch_id(repository.id, name)):
                self.previews.want(preview.id, spec.suspended, True)

    def close_all_but(self, repository: Repository, names: Collection[str]) -> None:
        for branch in self.store.branches.all(repository_id=repository.id, open=True):
            if branch.name not in names:
                with self.store.transaction():
                    self.store.branches.update(branch.id, open=False, dismissed_sha=None)
                    if preview := self._preview(branch.id):
                        closing.close(self.previews, preview)
                self.call_reporter(branch.id)

    def _may_tell(self, repository: Repository, name: str) -> bool:
        """Whether a refusal may go on record. A wide pattern can match thousands of branches."""
        id = branch_id(repository.id, name)
        followed = set(self.store.branches.ids(repository_id=repository.id, open=True))
        if id in followed or self._preview(id):
            return True
        live = self.store.previews.all(origin=repository.origin, source="branch", removed_at=None)
        return len(followed - {each.branch_id for each in live}) < MAX_TOLD

    def _record(
        self, repository: Repository, name: str, sha: str, refusal: str | None = None
    ) -> tuple[Branch, Preview | None]:
        """Store the branch as open, reopen its preview, and return both."""
        store, id = self.store, branch_id(repository.id, name)
        known, preview = store.branches.last(id=id), self._preview(id)
        branch = store.branches.put(
            Branch(
                id=id,
                repository_id=repository.id,
                name=name,
                preview_name=known.preview_name if known else self._new_name(repository, name),
                open=True,
                head_sha=sha,
                refusal=refusal,
                refusal_is_fault=refusal is not None,
                dismissed_sha=None,
            )
        )
        store.after_commit(lambda: self.call_reporter(id))
        if preview and preview.spec.closed_at:
            preview = closing.reopen(self.previews, preview)
        if preview and known and known.head_sha != sha:
            self.previews.add_event(preview.id, "push", sha=sha)
            closing.renew_wait(self.previews, preview)
        return branch, preview

    def _create(self, repository: Repository, branch: Branch) -> None:
        wanted = Spec(branch.head_sha, generation=1)
        preview = self.previews.create(
            branch.preview_name, "branch", repository.origin, wanted, branch_id=branch.id
        )
        self.previews.add_event(preview.id, "push", sha=branch.head_sha)

    def _new_name(self, repository: Repository, branch: str) -> str:
        """Return a free name. Two hashes can be equal, and older releases kept no name free."""
        store, id = self.store, branch_id(repository.id, branch)
        names = (branch_name(repository.full_name, f"{id}:{each}", branch) for each in count())
        return next(
            name
            for name in names
            if not store.branches.count(preview_name=name)
            and not store.previews.count(name=name, removed_at=None)
        )

    def _preview(self, id: str) -> Preview | None:
        return self.store.previews.last(branch_id=id, removed_at=None)
