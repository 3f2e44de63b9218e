"""All that a branch's commits are told, read at one moment. Pure."""

from collections.abc import Sequence
from textwrap import shorten

from previewer.server import policy
from previewer.server.checks.status import HeadStatus
from previewer.server.model import Branch, Comparison, Release

# With the words before it, this fits a commit status.
MAX_REASON = 110


class BranchStatus(HeadStatus[Branch]):
    @property
    def check_name(self) -> str:
        """The name of its checks. The commit can also be a pull request's, or another branch's."""
        return f"previewer/{self.head.preview_name}"

    def where(self, command: str) -> str:
        return command

    @property
    def refused(self) -> str:
        # There is no comment, and there may be no preview to ask.
        return f"not deployed. {shorten(self.head.refusal or '', MAX_REASON, placeholder='…')}"

    def comparisons_for(self, release: Release) -> Sequence[Comparison]:
        return policy.made_by(self.comparisons, release.sha)

    def awaits_outcome(self, sha: str) -> bool:
        """Whether the commit is still being deployed, or its migrations measured."""
        if self.preview is None or self.preview.spec.removed_at:
            return False
        deploying = self.deploy and (self.deploy.sha, self.deploy.status) == (sha, "running")
        unmeasured = any(not each.measured for each in policy.made_by(self.comparisons, sha))
        return bool(deploying) or unmeasured
