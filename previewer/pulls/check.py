"""The conclusion and title of a pull request's check. Pure. Titles hold no one else's text."""

from previewer.github.writer import Check
from previewer.pulls.comment import MARKER
from previewer.pulls.status import PullStatus


def check_of(status: PullStatus, comment: str, url: str | None) -> Check | None:
    """None where there is nothing to say of the head commit."""
    summary = comment.removeprefix(MARKER).strip()
    headline, serving = status.summary.headline, status.summary.serving
    deployed = headline in ("ready", "restored")
    serves_head = serving is not None and serving.sha == status.pull.head_sha
    if deployed and status.preview and status.preview.status.certificate_error:
        return Check("failure", "The preview has no certificate. The comment says why", summary)
    if status.gated and deployed and serves_head:
        if not all(each.measured for each in status.applied):
            return Check(None, "Measuring what the migrations did", url=url)
        if any(each.values_lost for each in status.unaccepted):
            return Check("failure", "A migration loses data. The comment says which", summary, url)
        if status.unaccepted:
            return Check("failure", "A migration could not be measured", summary, url)
    match headline:
        case "unapproved":
            return Check("action_required", "The preview waits for approval", summary)
        case "deploying":
            return Check(None, "Deploying the preview", url=url)
        case "ready":
            return Check("success", "The preview is ready", summary, url)
        case "restored" if serves_head:
            return Check("success", "The preview was restored from a checkpoint", summary, url)
        case "restored":
            return Check("skipped", "Skipped: the preview was restored to another commit", summary)
        case "failed":
            return Check("failure", "The preview failed. The comment says why", summary)
        case "refused" if status.pull.refusal_is_fault:
            return Check("failure", "No preview. The comment says why", summary)
        case "refused":
            return Check("skipped", "Skipped: no preview. The comment says why", summary)
    return None


def last_check_of(status: PullStatus, sha: str) -> Check:
    """Ends a check that is still running, on a commit of which nothing more will be said."""
    if (serving := status.summary.serving) and serving.sha == sha:
        return Check("success", "The preview was deployed")
    if sha == status.pull.head_sha:
        return Check("skipped", "Skipped: the preview was removed")
    return Check("skipped", "Skipped: a newer commit took its place")
