"""Bringing the checks of a branch's commits up to date with the store."""

from dataclasses import dataclass, replace
from functools import partial

from previewer.common.config.settings import Settings
from previewer.common.errors import Invalid, NotFound
from previewer.server import policy
from previewer.server.branches.status import BranchStatus
from previewer.server.checks.posting import can_show, digest, located, send_check
from previewer.server.checks.status import link
from previewer.server.checks.verdict import head_check, last_check_of
from previewer.server.forges.forge import Forge
from previewer.server.forges.local_links import hidden_links
from previewer.server.forges.markdown import block
from previewer.server.forges.writer import Check
from previewer.server.model import Posted, new_id
from previewer.server.previews.link_paths import LinkPaths
from previewer.server.store import Store


@dataclass(frozen=True, kw_only=True)
class BranchReporter:
    settings: Settings
    store: Store
    forge: Forge
    link_paths: LinkPaths

    def sync(self, id: str) -> None:
        """Post the head's check, and conclude those of earlier commits. This can be repeated."""
        if (status := self._read(id)) is None:
            return
        branch = status.head
        wanted = self._head_check(status) if branch.open else None
        current = next((each for each in branch.checks if each.sha == branch.head_sha), None)
        if wanted:
            # Unlike a pull request's key, this has no number for a "Re-run" to be taken for.
            fresh = Posted(sha=branch.head_sha, key=f"branch-{new_id()}")
            self._send(status, current if current and can_show(current, wanted) else fresh, wanted)
        for posted in branch.checks:
            if not (wanted and posted is current) and not status.awaits_outcome(posted.sha):
                self._conclude(status, posted)
        if not (branch.open or status.preview):
            self._forget(id)

    def _read(self, id: str) -> BranchStatus | None:
        store = self.store
        with store.transaction():
            if (branch := store.branches.last(id=id)) is None:
                return None
            preview = store.previews.last(branch_id=id)
            return BranchStatus(branch).with_preview(self.settings, store, preview)

    def _head_check(self, status: BranchStatus) -> Check | None:
        if status.preview and status.summary.headline == "deploying":
            status = replace(status, landing=self.link_paths.path(status.preview))
        url = None if hidden_links(self.settings) else link(self.settings, status)
        check = head_check(status, url)
        # A check run's summary is Markdown, and a refusal can quote the commit's file.
        refusal = status.head.refusal
        return replace(check, summary=block(refusal)) if check and refusal else check

    def _conclude(self, status: BranchStatus, posted: Posted) -> None:
        """Give its last check to a commit that gets no more reports, and stop tracking it."""
        # A loss may have been measured since the commit was told that it had passed.
        kept = status.summary.headline != "removed"
        if not posted.finished or (kept and policy.made_by(status.comparisons, posted.sha)):
            try:
                self._send(status, posted, last_check_of(status, posted.sha))
            except (NotFound, Invalid):
                # The host has dropped the commit, unless this finds the repository out of reach.
                self.forge.reader.reread(self.store.repositories.get(status.head.repository_id))
        self._save(status.head.id, posted.sha, None)

    def _send(self, status: BranchStatus, posted: Posted, wanted: Check) -> None:
        if posted.digest == digest(wanted):
            return
        branch, name = status.head, status.check_name
        writer = self.forge.writer(self.store.repositories.get(branch.repository_id))
        save = partial(self._save, branch.id, posted.sha)
        try:
            posted = located(writer, posted, name) if posted in branch.checks else posted
            send_check(writer, posted, wanted, save, name)
        except NotFound:
            # The check run may be gone, or only hidden for now, so it is looked for next time.
            save(Posted(sha=posted.sha, key=posted.key))
            raise

    def _save(self, id: str, sha: str, posted: Posted | None) -> None:
        others = tuple(each for each in self.store.branches.get(id).checks if each.sha != sha)
        self.store.branches.update(id, checks=(*others, posted) if posted else others)

    def _forget(self, id: str) -> None:
        """Delete the record of a closed branch, once nothing refers to it."""
        with self.store.transaction():
            if not self.store.previews.count(branch_id=id):
                self.store.branches.delete(id=id, open=False, checks=())
