"""Keeping a private app's error pages from strangers who reach it through `public_paths`."""

from dataclasses import replace

from previewer.common.proxy.editing import Answer, Editor
from previewer.server.gateway import pages
from previewer.server.gateway.hooks import Replaced
from previewer.server.gateway.visit import Anonymous, Visit


class _WithoutErrorPages(Editor):
    def response(self, answer: Answer) -> None:
        if answer.status >= 500:
            raise Replaced(replace(pages.PRIVATE_ERROR, status=answer.status))


def withhold_errors(visit: Visit) -> Editor | None:
    """Return the editor that keeps server errors from a stranger at a private preview.

    A framework's debug page shows variables and rows.
    """
    is_stranger = isinstance(visit.caller, Anonymous) and visit.caller.at_private_preview
    return _WithoutErrorPages() if is_stranger else None
