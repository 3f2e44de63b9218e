"""The conclusion and title of a commit's check. Pure. Titles hold nothing from a guest.

A commit's verdict follows from its last deploy, from what was measured of its migrations,
and from its merge check. So no restore, expiry or filter can turn a failure into a pass.
"""

from dataclasses import replace

from previewer.server import policy
from previewer.server.checks.merge import with_merge
from previewer.server.checks.status import HeadStatus
from previewer.server.forges.writer import Check
from previewer.server.model import Head, Release

_DEPLOYED = Check("success", "The commit was deployed")


def head_check(status: HeadStatus[Head], url: str | None) -> Check | None:
    """Return the head commit's check, or None if there is nothing to say of that commit."""
    if (check := _of_head(status)) is None:
        return None
    shows_head = (serving := status.summary.serving) and serving.sha == status.head.head_sha
    return replace(check, url=url if shows_head or not check.conclusion else None)


def last_check_of(status: HeadStatus[Head], sha: str) -> Check:
    """Return the conclusion for a running check whose commit will get no more reports."""
    verdict = None if status.summary.headline == "removed" else _verdict(status, sha)
    if verdict and verdict.conclusion:
        return verdict
    if sha == status.head.head_sha:
        return _skipped(status, "the preview was closed or removed")
    return Check("skipped", "Skipped: a newer commit took its place")


def _of_head(status: HeadStatus[Head]) -> Check | None:
    headline, preview = status.summary.headline, status.preview
    if headline in ("absent", "removed"):
        return None
    if headline == "unapproved":
        return Check("action_required", "The preview waits for approval")
    if headline == "deploying":
        return Check(None, "Deploying the preview")
    verdict = _verdict(status, status.head.head_sha)
    if verdict and verdict.conclusion == "failure":
        return verdict
    if preview and status.summary.serving and preview.status.certificate_error:
        return Check(
            "failure", f"The preview has no certificate. {status.where('previewer show')} says why"
        )
    if verdict == _DEPLOYED and headline == "ready":
        return Check("success", "The preview is ready")
    return verdict or _of_undeployed_head(status)


def _of_undeployed_head(status: HeadStatus[Head]) -> Check | None:
    match status.summary.headline:
        case "restored":
            return _skipped(status, "the preview was restored to another commit")
        case "failed":
            return _failed(status)
        case "refused" if status.head.refusal_is_fault:
            return Check("failure", status.refused[0].upper() + status.refused[1:])
        case "refused" if status.unaccepted:
            return _skipped(status, status.refused)
        case "refused":
            return Check("skipped", f"Skipped: {status.refused}")
    return None


def _verdict(status: HeadStatus[Head], sha: str) -> Check | None:
    """Return the check that follows from a commit's last deploy, or None if it has had none."""
    deploy = next((each for each in reversed(status.history) if each.sha == sha), None)
    if deploy and deploy.status == "failed":
        return _failed(status)
    if not (deploy and deploy.release):
        return None
    own = _of_migrations(status, deploy.release)
    if (merge := status.merge) is None or merge.sha != sha:
        return own
    pending, where = merge.status == "pending", status.where("previewer show")
    return with_merge(own, merge.problem, pending=pending, gated=status.gated, where=where)


def _of_migrations(status: HeadStatus[Head], release: Release) -> Check:
    applied = policy.still_applied(status.comparisons_for(release), release)
    unaccepted = status.unaccepted_in(release)
    if status.gated and not all(each.measured for each in applied):
        return Check(None, "Measuring what the migrations did")
    if any(each.values_lost for each in unaccepted):
        return Check(
            "failure" if status.gated else "neutral",
            f"A migration loses data. {status.where('previewer diff')} says which",
        )
    if status.gated and any(not each.is_complete for each in unaccepted):
        return Check("failure", "A migration could not be measured")
    if status.gated and any(each.outcome == "converted" for each in unaccepted):
        return Check("failure", "A migration converts values, and needs /preview accept-loss")
    if status.gated and unaccepted:
        return Check("failure", "An isolated preview's migration needs /preview accept-loss")
    if any(each.values_lost for each in applied):
        return Check("success", "A migration loses data, and that was accepted")
    if any(each.values_converted for each in applied):
        where = status.where("previewer diff")
        return Check("success", f"A migration converts values. {where} says which")
    return _DEPLOYED


def _skipped(status: HeadStatus[Head], why: str) -> Check:
    """Return a skipped check, or a failed one if a loss of data would fail the check.

    A skipped check blocks no merge, so it must not stand in for a measurement.
    """
    if status.gated:
        return Check("failure", f"Not measured: {why}")
    return Check("skipped", f"Skipped: {why}")


def _failed(status: HeadStatus[Head]) -> Check:
    return Check("failure", f"The preview failed. {status.where('previewer logs')} says why")
