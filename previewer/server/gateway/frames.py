"""Keeping a private page that a service worker has fetched out of other sites' frames.

Chromium sends such a request as a navigation with no destination, so it may be for a tab or for a
frame. The gateway treats it as a tab's, and has the browser refuse the answer in a foreign frame.
"""

from previewer.common.proxy.editing import Answer, Editor
from previewer.server.gateway.sources import is_page_of_worker
from previewer.server.gateway.visit import Anonymous, Visit


class _OnlyOwnFrames(Editor):
    def __init__(self, visit: Visit) -> None:
        preview, release = visit.preview, visit.release
        labels = set(release.labels(preview.name) if release else preview.labels)
        if preview.has_tenants and not visit.view:
            labels.add(f"*.{preview.name}")
        self._policy = "frame-ancestors " + " ".join(map(visit.origin_of, sorted(labels)))

    def response(self, answer: Answer) -> None:
        answer.fields.append(("Content-Security-Policy", self._policy))


def guard_frames(visit: Visit) -> Editor | None:
    """Return the editor by which no other site frames a page for which a login counted."""
    is_guarded = not isinstance(visit.caller, Anonymous) and is_page_of_worker(visit.request)
    return _OnlyOwnFrames(visit) if is_guarded else None
