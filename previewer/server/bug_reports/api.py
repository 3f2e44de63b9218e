"""The list of a preview's bug reports."""

from typing_extensions import TypedDict

from previewer.common.config.settings import Settings
from previewer.common.errors import Forbidden
from previewer.server.bug_reports.posts import link_to
from previewer.server.model import BugReport, Preview
from previewer.server.store import Store
from previewer.server.web.access import Access, Readable
from previewer.server.web.routing import Routes

routes = Routes()


class ReportJson(TypedDict):
    id: str
    created_at: str
    author: str
    text: str
    # The commit that the reviewer saw.
    sha: str
    # The page can hold a token, so those without write permission get only the path's start.
    host: str | None
    path: str
    window: str | None
    has_session: bool
    # None if the machine was not saved, or its checkpoint is gone.
    checkpoint: str | None
    link: str | None


@routes.get("/previews/{preview}/reports", scope="read")
async def list_reports(
    preview: Readable, access: Access, settings: Settings, store: Store
) -> list[ReportJson]:
    """List a preview's bug reports, oldest first."""
    reports, whole = (
        store.bug_reports.all(preview_id=preview.id),
        await access.may("write", preview),
    )
    if not await access.sees_details(preview):
        raise Forbidden(f"The reports of {preview.name} are private.", "Use a person's token.")
    return [_present(settings, store, preview, each, whole=whole) for each in reports]


def _present(
    settings: Settings, store: Store, preview: Preview, report: BugReport, *, whole: bool
) -> ReportJson:
    checkpoint = store.checkpoints.last(id=report.command_id)
    host = settings.preview_host(report.label or preview.name, preview.isolated)
    return {
        "id": report.id,
        "created_at": report.created_at.isoformat(),
        "author": report.author,
        "text": report.text,
        "sha": report.sha,
        "host": host if whole else None,
        "path": report.path if whole else report.page,
        "window": report.window,
        "has_session": bool(checkpoint and report.sealed_session),
        "checkpoint": checkpoint.name if checkpoint else None,
        "link": link_to(settings, preview, checkpoint) if checkpoint else None,
    }
