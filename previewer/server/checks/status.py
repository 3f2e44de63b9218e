"""All that the check of a pull request or a branch rests on, read at one moment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Self, TypeVar
from urllib.parse import quote

from previewer.common.config.settings import Settings
from previewer.server import policy
from previewer.server.model import (
    Checkpoint,
    Comparison,
    Deploy,
    Head,
    MergeCheck,
    Preview,
    Release,
    Review,
)
from previewer.server.previews.summary import Summary, summarize
from previewer.server.store import Store
from previewer.server.store.privacy import has_sensitive_logins, privacy_of, viewable_base
from previewer.server.store.rules import rules_of

H = TypeVar("H", bound=Head, covariant=True)

MAX_PATH = 2000


@dataclass(frozen=True)
class HeadStatus(ABC, Generic[H]):
    head: H
    # Its last preview, even if it was removed, and that preview's last deploy.
    preview: Preview | None = None
    deploy: Deploy | None = None
    # Oldest first.
    checkpoints: tuple[Checkpoint, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    # The merge check of a pull request's head, if that needs one.
    merge: MergeCheck | None = None
    # The review of the commit that is served, and whether anyone may see what is behind its logins.
    review: Review | None = None
    open_logins: bool = False
    # Whether the default branch's rules make a loss of data fail the check.
    gated: bool = False
    # The preview's finished deploys that were not cancelled, oldest first.
    history: tuple[Deploy, ...] = ()
    privacy: policy.Privacy = field(default_factory=policy.Privacy)
    # Whether there is a default branch to compare the preview with.
    has_base: bool = False
    # The path to which the preview's link leads until something serves.
    landing: str = field(default="/", compare=False)

    def with_preview(self, settings: Settings, store: Store, preview: Preview | None) -> Self:
        """Return the head's status with all that is on record of a preview. Use a transaction."""
        if preview is None:
            return self
        deploys = store.deploys.all(owner_id=preview.id)
        return type(self)(
            self.head,
            preview,
            deploy=deploys[-1] if deploys else None,
            checkpoints=tuple(store.checkpoints.all(preview_id=preview.id)),
            comparisons=tuple(store.comparisons.all(preview_id=preview.id)),
            merge=store.merge_check_of(preview, self.head),
            review=store.review_of(preview),
            open_logins=not has_sensitive_logins(settings, store, preview),
            gated=rules_of(store, preview.origin).options.on_data_loss == "fail",
            history=tuple(each for each in deploys if each.status in ("succeeded", "failed")),
            privacy=privacy_of(settings, store, preview),
            has_base=bool(viewable_base(settings, store, preview)),
        )

    @abstractmethod
    def where(self, command: str) -> str:
        """Return the place that has the details which this command prints, to begin a sentence."""

    @property
    @abstractmethod
    def refused(self) -> str:
        """The words for a head that was refused, which begin in lower case."""

    def comparisons_for(self, release: Release) -> Sequence[Comparison]:
        """Return the comparisons on which the check of the release's commit may rest."""
        return self.comparisons

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.preview, self.head)

    @cached_property
    def built(self) -> Release | None:
        """The release of the last successful deploy, even if a restore has replaced it since."""
        return next((each.release for each in reversed(self.history) if each.release), None)

    @cached_property
    def unaccepted(self) -> list[Comparison]:
        return self.unaccepted_in(self.built) if self.built else []

    def unaccepted_in(self, release: Release) -> list[Comparison]:
        isolated = self.preview is not None and self.preview.isolated
        return policy.unaccepted(self.comparisons_for(release), release, isolated=isolated)


def link(settings: Settings, status: HeadStatus[Head]) -> str | None:
    """Return the URL for reviewers, if any. During a first deploy, it shows the deploying page."""
    preview, serving = status.preview, status.summary.serving
    if preview is None or not (serving or status.summary.headline == "deploying"):
        return None
    path = quote(serving.project.preview.open if serving else status.landing, safe="/?#&=%:+,")
    return settings.preview_url(preview.name, preview.isolated) + (
        path if len(path) <= MAX_PATH else "/"
    )
