"""Turning a pull request's live state on the code host into what is wanted of its preview.

This is apart from the preview's worker, so that a push is noticed while that is busy deploying.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from previewer.common.errors import Conflict, NotFound, explain
from previewer.server import policy
from previewer.server.bases.catalog import Bases
from previewer.server.forges.reader import LivePullRequest, Reader
from previewer.server.model import Preview, PullRequest, Repository, split_pull_request_id
from previewer.server.previews import closing, spec, transitions
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.records import PreviewRecords
from previewer.server.pulls.eligibility import fingerprint
from previewer.server.pulls.verdict import EligibilityCheck, Verdict
from previewer.server.store import Store
from previewer.server.store.rules import rules_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Intake:
    store: Store
    reader: Reader
    eligibility: EligibilityCheck
    previews: PreviewRecords
    lookup: PreviewLookup
    bases: Bases
    call_intake: Callable[[str], None]
    call_slash_commands: Callable[[str], None]

    def sync(self, id: str) -> None:
        """Read a pull request anew, and apply it to its preview. This can be repeated."""
        repository_id, number = split_pull_request_id(id)
        deliveries = self._unhandled(id)
        try:
            pull = self.reader.pull_request(self.store.repositories.get(repository_id), number)
            repository = self.store.remember(pull.repository, live=True)
            known = self.store.pull_requests.last(id=id)
            approved = known.approved_sha if known else None
            verdict = self.eligibility.verdict(repository, pull, approved)
        except NotFound as error:
            # Lost access looks the same as deletion. Only "closed" ends a preview.
            log.warning("a pull request cannot be read", extra={"pull": id, "why": str(error)})
        else:
            with self.store.transaction():
                self._apply(id, repository, pull, verdict, approved)
                self._note_push(id, deliveries)
        self.store.deliveries.update_each(deliveries, handled=True)
        self.call_slash_commands(id)
        if (preview := self.lookup.of_pull_request(id)) and not preview.spec.closed_at:
            self.bases.follow_default(preview.origin, preview.isolated)

    def give_up(self, id: str, error: Exception) -> None:
        """Report why the pull request could not be read, and have every sweep ask again."""
        with self.store.transaction():
            self.store.deliveries.update_each(self._unhandled(id), handled=True)
            if self.store.pull_requests.count(id=id):
                self.store.pull_requests.update(id, fingerprint=None)
            if (preview := self.lookup.of_pull_request(id)) and not preview.spec.closed_at:
                why = f"The pull request could not be read. {explain(error)}"
                self.store.pull_requests.update(id, refusal=why, refusal_is_fault=True)
                self.previews.report(id)
        self.call_slash_commands(id)

    def _unhandled(self, id: str) -> list[str]:
        repository_id, number = split_pull_request_id(id)
        return self.store.deliveries.ids(handled=False, repository_id=repository_id, number=number)

    def _apply(
        self,
        id: str,
        repository: Repository,
        pull: LivePullRequest,
        verdict: Verdict,
        approved_before: str | None,
    ) -> None:
        store = self.store
        preview = self.lookup.of_pull_request(id)
        record = store.pull_requests.put(
            PullRequest(
                id=id,
                repository_id=repository.id,
                number=pull.number,
                open=pull.open,
                head_sha=pull.head_sha,
                base_branch=pull.base_branch,
                title=pull.title,
                branch=pull.branch,
                author=pull.author,
                fingerprint=None if verdict.transient else fingerprint(pull),
                refusal=verdict.refusal if verdict.asked or preview else None,
                refusal_is_fault=verdict.fault,
                provenance=pull.provenance,
            )
        )
        self.previews.report(id)
        if not pull.open:
            store.pull_requests.update(id, dismissed_sha=None)
            if preview:
                closing.close(self.previews, preview)
            return
        if preview and preview.spec.closed_at:
            preview = closing.reopen(self.previews, preview)
        if verdict.refusal is None:
            basis = rules_of(store, repository.origin).options
            if (record.approved_sha, basis) != (approved_before, verdict.basis):
                # An approval or a change of rules came during this pass, and stands.
                store.pull_requests.update(id, fingerprint=None)
                store.after_commit(lambda: self.call_intake(id))
                return
            record = store.pull_requests.update(
                id, isolated=verdict.isolated, approved_sha=verdict.approved_sha
            )
            self._want_head(record, preview)
        elif preview and not verdict.fault and not preview.spec.suspended:
            self._suspend(preview)

    def _note_push(self, id: str, deliveries: list[str]) -> None:
        store, head = self.store, self.store.pull_requests.get(id).head_sha
        if (preview := self.lookup.of_pull_request(id)) is None or preview.spec.closed_at:
            return
        last = store.events.last(preview_id=preview.id, kind="push")
        if last is None or last.sha != head:
            told = (store.deliveries.last(id=each) for each in reversed(deliveries))
            pusher = next((each.pusher for each in told if each and each.pusher), None)
            self.previews.add_event(preview.id, "push", by=pusher, sha=head)
            closing.renew_wait(self.previews, preview)

    def _suspend(self, preview: Preview) -> None:
        self.previews.want(preview.id, spec.suspended, True)
        waiting = self.store.commands.count(owner_id=preview.id, status="pending")
        if preview.spec.sha and not waiting:
            self.previews.command(preview, "sleep")

    def _want_head(self, pull: PullRequest, preview: Preview | None) -> None:
        earlier = None
        if preview and preview.isolated != pull.isolated:
            # The policy for bots has changed, and no data crosses between trust classes.
            earlier = closing.set_aside(self.previews, preview)
            preview = None
        try:
            if preview:
                closing.admit(self.previews, preview, policy.buildable_sha(pull))
            elif pull.dismissed_sha != pull.head_sha:
                preview = self.previews.create_for(pull)
                if earlier and earlier.held:
                    self.previews.record(preview.id, transitions.noticed, _set_aside(earlier))
        except Conflict as full:
            # This is a fault, since a skipped check would let a commit pass that was never tried.
            self.store.pull_requests.update(
                pull.id, refusal=str(full), refusal_is_fault=True, fingerprint=None
            )


def _set_aside(earlier: Preview) -> str:
    return (
        "The rule for bots has changed, so this preview has new data. "
        f"The earlier data waits for a time, as the closed preview `{earlier.name}`."
    )
