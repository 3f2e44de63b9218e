"""All that a pull request's readers are told, read at one moment. Pure."""

from dataclasses import dataclass, field
from functools import cached_property

from previewer.server import policy
from previewer.server.model import Checkpoint, Comparison, Deploy, Preview, PullRequest, Release
from previewer.server.previews.summary import Summary, summarize


@dataclass(frozen=True)
class PullStatus:
    pull: PullRequest
    # The pull request's last preview, even if it was removed, and that preview's last deploy.
    preview: Preview | None = None
    deploy: Deploy | None = None
    # Oldest first.
    checkpoints: tuple[Checkpoint, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    # Whether the default branch's rules make a loss of data fail the check.
    gated: bool = False
    # The preview's finished deploys that were not cancelled, oldest first.
    history: tuple[Deploy, ...] = ()
    privacy: policy.Privacy = field(default_factory=policy.Privacy)
    # Whether there is a default branch to compare the preview with.
    has_base: bool = False
    # The path to which the preview's link leads until something serves.
    landing: str = field(default="/", compare=False)

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.preview, self.pull)

    @cached_property
    def built(self) -> Release | None:
        """The release of the last successful deploy, even if a restore has replaced it since."""
        return next((each.release for each in reversed(self.history) if each.release), None)

    @cached_property
    def applied(self) -> list[Comparison]:
        """The comparisons of those migrations that the last built commit still has."""
        return policy.still_applied(self.comparisons, self.built) if self.built else []

    @cached_property
    def unaccepted(self) -> list[Comparison]:
        return self.unaccepted_in(self.built) if self.built else []

    def unaccepted_in(self, release: Release) -> list[Comparison]:
        isolated = self.preview is not None and self.preview.isolated
        return policy.unaccepted(self.comparisons, release, isolated=isolated)

    @property
    def finished_deploy(self) -> Deploy | None:
        """The deploy that explains the headline, if one does."""
        deploy, summary = self.deploy, self.summary
        if deploy and summary.headline == "failed":
            return deploy if deploy.status == "failed" and deploy.error == summary.error else None
        return (
            deploy
            if deploy and (summary.headline, deploy.status) == ("ready", "succeeded")
            else None
        )
