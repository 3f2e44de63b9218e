"""What a merge check does to a commit's check. Pure."""

from previewer.server.forges.writer import Check
from previewer.server.model import MergeResult
from previewer.server.previews.merge_summary import describe_merge


def with_merge(
    own: Check, problem: MergeResult | None, *, pending: bool, gated: bool, where: str
) -> Check:
    """Return the check of a commit that has deployed, given its `own` verdict and its merge."""
    if own.conclusion == "failure":
        return own
    if problem and (gated or problem.blames_migrations):
        return Check("failure", f"{describe_merge(problem)}. {where} says why")
    if gated and pending and own.conclusion:
        return Check(None, "Trying the migrations on the default branch")
    if problem and own.conclusion == "success":
        return Check("neutral", describe_merge(problem))
    return own
