"""Posting each bug report on its pull request, once the machine has been saved."""

from collections.abc import Callable
from dataclasses import dataclass

from previewer.common.config.settings import Settings
from previewer.server import policy
from previewer.server.forges.comments import comment_templates
from previewer.server.forges.forge import Forge
from previewer.server.forges.slash import OWN_MARK
from previewer.server.model import BugReport, Checkpoint, Preview
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of

_templates = comment_templates("server/bug_reports")


@dataclass(frozen=True, kw_only=True)
class BugReportPosts:
    settings: Settings
    store: Store
    forge: Forge

    def find_unposted(self, call: Callable[[str], None]) -> None:
        for report in self.store.bug_reports.all(posted=False):
            if report.pull_request_id:
                call(report.pull_request_id)

    def sync(self, pull_request_id: str) -> None:
        """Post each of a pull request's reports whose command has ended. This can be repeated."""
        store = self.store
        for report in store.bug_reports.all(pull_request_id=pull_request_id, posted=False):
            if store.commands.count(id=report.command_id, status="pending"):
                continue
            pull = store.pull_requests.get(pull_request_id)
            preview = store.previews.get(report.preview_id)
            writer = self.forge.writer(store.repositories.get(pull.repository_id))
            checkpoint = store.checkpoints.last(id=report.command_id)
            # An earlier try may have posted it, and lost the code host's answer.
            if not writer.find_comment(pull.number, bug_report_marker(report)):
                privacy = privacy_of(self.settings, store, preview)
                body = render_bug_report(self.settings, report, preview, checkpoint, privacy)
                writer.create_comment(pull.number, body)
            store.bug_reports.update(report.id, posted=True)


def bug_report_marker(report: BugReport) -> str:
    return f"{OWN_MARK} report {report.id} -->"


def link_to(settings: Settings, preview: Preview, checkpoint: Checkpoint) -> str:
    """Return a report's link. With the id, it never leads to a later checkpoint of that name."""
    site = settings.preview_url(preview.name, preview.isolated)
    return f"{site}/.previewer/at/{checkpoint.name}?id={checkpoint.id}"


def render_bug_report(
    settings: Settings,
    report: BugReport,
    preview: Preview,
    checkpoint: Checkpoint | None,
    privacy: policy.Privacy,
) -> str:
    # A private preview's page may have shown its reporter what they then quote.
    template = "private_comment.md.j2" if privacy.withheld else "comment.md.j2"
    body = _templates.get_template(template).render(
        dashboard=settings.url,
        report=report,
        preview=preview,
        checkpoint=checkpoint,
        link=checkpoint and link_to(settings, preview, checkpoint),
    )
    return f"{bug_report_marker(report)}\n{body.strip()}"
