"""All that a pull request's readers are told, read at one moment. Pure."""

from functools import cached_property

from previewer.server import policy
from previewer.server.checks.status import HeadStatus
from previewer.server.model import Comparison, Deploy, MergeResult, PullRequest


class PullStatus(HeadStatus[PullRequest]):
    @property
    def pull(self) -> PullRequest:
        return self.head

    def where(self, command: str) -> str:
        return command if self.privacy.withheld else "The comment"

    @property
    def refused(self) -> str:
        return "no preview. The comment says why"

    @cached_property
    def applied(self) -> list[Comparison]:
        """The comparisons of those migrations that the last built commit still has."""
        return policy.still_applied(self.comparisons, self.built) if self.built else []

    @property
    def merge_problem(self) -> MergeResult | None:
        """The merge check's result, if the comment is to tell of it."""
        is_settled = self.summary.headline not in ("deploying", "removed")
        return self.merge.problem if self.merge and self.pull.open and is_settled else None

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
