"""Asking for reviews, and recording how they end. `worker.py` makes them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from previewer.common.errors import PreviewerError
from previewer.server.deploy.outcome import Succeeded
from previewer.server.machines.claims import discard_reviews, discard_snapshot
from previewer.server.model import Deploy, Preview, Review, makers_origin, repository_id_of
from previewer.server.previews.records import PreviewRecords
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store

AGAINST_TIP = (
    "The commit at which it left the default branch cannot be built, so what that has gained "
    "since shows as changes."
)


class NothingToCompare(PreviewerError):
    """The lack of a commit that a review could take for its base."""


@dataclass(frozen=True, kw_only=True)
class Reviews:
    store: Store
    previews: PreviewRecords
    mirrors: GitMirrors
    call_worker: Callable[[], None]

    def after_deploy(self, preview: Preview, deploy: Deploy, outcome: Succeeded) -> None:
        """Put a new review in the place of the preview's last. Visitors wait meanwhile."""
        wanted = outcome.release.project.review is not None
        if wanted or self.store.reviews.count(preview_id=preview.id):
            with self.store.transaction():
                discard_reviews(self.store, preview.id, "a later commit was deployed")
                if wanted:
                    review = Review(preview_id=preview.id, deploy_id=deploy.id, sha=deploy.sha)
                    self.store.reviews.add(review)

    def wake(self, preview_id: str) -> None:
        if self.store.reviews.count(preview_id=preview_id, finished=False):
            self.call_worker()

    def base_of(self, review: Review, preview: Preview) -> tuple[str, list[str]]:
        """Return the default branch's commit at which the review's commit left it.

        What the default branch has gained since is then not taken for the commit's doing. If that
        cannot be had, its newest commit is returned, with words that say so.
        """
        mirror = self.mirrors[preview.origin]
        if makers_origin(preview.origin) != preview.origin:
            raise NothingToCompare(
                "A limited token's upload has no base to be compared with. "
                "Open a pull request, and read its review."
            )
        if not preview.uses_bases or (sha := mirror.default_sha()) is None:
            raise NothingToCompare("It has no default branch to be compared with.")
        if mirror.project(sha) is None:
            raise NothingToCompare("The default branch has no previewer.toml to be built with.")
        gaps = []
        # An upload has no history.
        if repository_id_of(preview.origin):
            gaps = [AGAINST_TIP]
            with suppress(PreviewerError):
                if (parted_at := mirror.merge_base(review.sha, sha)) and mirror.project(parted_at):
                    sha, gaps = parted_at, []
        if sha == review.sha:
            raise NothingToCompare("Its commit is on the default branch, so nothing differs.")
        return sha, gaps

    def update(self, review: Review, **changes: Any) -> None:
        """Change a review, unless a later deploy has replaced it."""
        self.store.reviews.update_each([review.id], **changes)

    def finish(self, review: Review, **results: object) -> None:
        with self.store.transaction():
            if self.store.reviews.count(id=review.id):
                self.update(review, finished=True, **results)
                discard_snapshot(self.store, review.id, "its review is finished")
                self.previews.report_on(self.store.previews.get(review.preview_id))
