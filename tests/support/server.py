"""The server in a test's own process."""

from types import SimpleNamespace

from previewer.server.bug_reports.screen import Screen
from previewer.server.bug_reports.service import BugReports, Sender
from previewer.server.copies.catalog import Copies
from previewer.server.copies.service import CopyService
from previewer.server.orphans.service import Orphans
from previewer.server.pulls.inbox import Inbox
from previewer.server.pulls.service import PullService
from previewer.server.secrets.service import Secrets
from previewer.server.uploads.service import Uploads
from previewer.server.views.catalog import Views

_FEATURES_PARTS = {
    "bug_reports": BugReports,
    "copies": Copies,
    "copy_service": CopyService,
    "inbox": Inbox | None,
    "orphans": Orphans,
    "pulls": PullService,
    "secrets": Secrets,
    "uploads": Uploads,
    "views": Views,
}


def parts_by_name(server):
    """The core's parts, and beside them those that its features give to handlers."""
    added = {name: server.parts.get(kind) for name, kind in _FEATURES_PARTS.items()}
    return SimpleNamespace(**vars(server.core), **added)


def file_report(server, id, preview, author, text, stranger=False):
    """File a report of the preview's first page, as it is now."""
    screen = Screen(preview_id=preview.id, label=preview.name, path="/", sha=None)
    return server.bug_reports.file(id, Sender(author, author, stranger), text, screen)
