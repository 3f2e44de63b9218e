"""The conclusion and title of a pull request's check. Pure. Titles hold no one else's text.

A commit's verdict follows from its last deploy and from what was measured of its migrations. So
no restore, expiry or filter can turn a failure into a pass.
"""

from dataclasses import replace

from previewer.server import policy
from previewer.server.forges.slash import STATUS_MARKER
from previewer.server.forges.writer import Check
from previewer.server.model import Release
from previewer.server.pulls.status import PullStatus

_DEPLOYED = Check("success", "The commit was deployed")


def check_of(status: PullStatus, comment: str, url: str | None) -> Check | None:
    """Return the head commit's check, or None if there is nothing to say of that commit."""
    if (check := _of_head(status)) is None:
        return None
    summary = comment.removeprefix(STATUS_MARKER).strip() if check.conclusion else ""
    shows_head = (serving := status.summary.serving) and serving.sha == status.pull.head_sha
    return replace(check, summary=summary, url=url if shows_head or not check.conclusion else None)


def last_check_of(status: PullStatus, sha: str) -> Check:
    """Return the conclusion for a running check whose commit will get no more reports."""
    verdict = None if status.summary.headline == "removed" else _verdict(status, sha)
    if verdict and verdict.conclusion:
        return verdict
    if sha == status.pull.head_sha:
        return _skipped(status, "the preview was closed or removed")
    return Check("skipped", "Skipped: a newer commit took its place")


def _of_head(status: PullStatus) -> Check | None:
    headline, preview = status.summary.headline, status.preview
    if headline in ("absent", "removed"):
        return None
    if headline == "unapproved":
        return Check("action_required", "The preview waits for approval")
    if headline == "deploying":
        return Check(None, "Deploying the preview")
    verdict = _verdict(status, status.pull.head_sha)
    if verdict and verdict.conclusion == "failure":
        return verdict
    if preview and status.summary.serving and preview.status.certificate_error:
        return Check("failure", "The preview has no certificate. The comment says why")
    if verdict == _DEPLOYED and headline == "ready":
        return Check("success", "The preview is ready")
    return verdict or _of_undeployed_head(status)


def _of_undeployed_head(status: PullStatus) -> Check | None:
    match status.summary.headline:
        case "restored":
            return _skipped(status, "the preview was restored to another commit")
        case "failed":
            return _failed(status)
        case "refused" if status.pull.refusal_is_fault:
            return Check("failure", "No preview. The comment says why")
        case "refused" if status.unaccepted:
            return _skipped(status, "no preview. The comment says why")
        case "refused":
            return Check("skipped", "Skipped: no preview. The comment says why")
    return None


def _verdict(status: PullStatus, sha: str) -> Check | None:
    """Return the check that follows from a commit's last deploy, or None if it has had none."""
    deploy = next((each for each in reversed(status.history) if each.sha == sha), None)
    if deploy and deploy.status == "failed":
        return _failed(status)
    return _of_migrations(status, deploy.release) if deploy and deploy.release else None


def _of_migrations(status: PullStatus, release: Release) -> Check:
    applied = policy.still_applied(status.comparisons, release)
    unaccepted = status.unaccepted_in(release)
    if status.gated and not all(each.measured for each in applied):
        return Check(None, "Measuring what the migrations did")
    if any(each.values_lost for each in unaccepted):
        return Check(
            "failure" if status.gated else "neutral",
            f"A migration loses data. {_where(status, 'previewer diff')} says which",
        )
    if status.gated and any(not each.is_complete for each in unaccepted):
        return Check("failure", "A migration could not be measured")
    if status.gated and unaccepted:
        return Check("failure", "An isolated preview's migration needs /preview accept-loss")
    if any(each.values_lost for each in applied):
        return Check("success", "A migration loses data, and that was accepted")
    return _DEPLOYED


def _skipped(status: PullStatus, why: str) -> Check:
    """Return a skipped check, or a failed one if a loss of data would fail the check.

    A skipped check blocks no merge, so it must not stand in for a measurement.
    """
    if status.gated:
        return Check("failure", f"Not measured: {why}")
    return Check("skipped", f"Skipped: {why}")


def _failed(status: PullStatus) -> Check:
    return Check("failure", f"The preview failed. {_where(status, 'previewer logs')} says why")


def _where(status: PullStatus, command: str) -> str:
    return command if status.privacy.withheld else "The comment"
