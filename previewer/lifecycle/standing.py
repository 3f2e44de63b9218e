"""Where a pull request's preview stands, in the terms that its readers are told. Pure."""

from dataclasses import dataclass
from typing import Literal

from previewer.model import Checkpoint, Deploy, Preview, PullRequest, Release, State

# Waiting counts as deploying, and asleep as ready. Each change of phase costs writes to GitHub.
Phase = Literal[
    "unapproved",
    "deploying",
    "ready",
    "restored",
    "failed",
    "refused",
    "expired",
    "removed",
    "absent",
]


@dataclass(frozen=True)
class Standing:
    pull: PullRequest
    # The pull request's last preview, even if it was removed, and that preview's last deploy.
    preview: Preview | None = None
    deploy: Deploy | None = None
    # Oldest first.
    checkpoints: tuple[Checkpoint, ...] = ()

    @property
    def phase(self) -> Phase:
        """Of the head commit. An older one may be serving."""
        preview, deploy = self.preview, self.deploy
        if self.pull.refusal and (self.pull.open or preview is None):
            return "refused"
        if preview is None:
            return "absent"
        if preview.removed_at or not self.pull.open:
            return "removed"
        if self.pull.awaits_approval or preview.wanted_sha is None:
            return "unapproved"
        if preview.wanted_sha != preview.settled_sha or (deploy and deploy.status == "running"):
            return "deploying"
        if preview.state is State.EXPIRED:
            return "expired"
        if preview.error or not self.serving:
            return "failed"
        return "restored" if preview.restored else "ready"

    @property
    def serving(self) -> Release | None:
        preview = self.preview
        if preview is None or preview.removed_at or not self.pull.open:
            return None
        return None if preview.state is State.FAILED else preview.release

    @property
    def finished_deploy(self) -> Deploy | None:
        """The deploy that explains the phase, if one does."""
        status = {"ready": "succeeded", "failed": "failed"}.get(self.phase)
        return self.deploy if self.deploy and self.deploy.status == status else None
