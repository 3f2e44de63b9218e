"""The app's page to which previewer's own pages lead on."""

import re
from string import punctuation
from urllib.parse import quote

from previewer.server.gateway.visit import Visit

# A browser reads `//` and `/\` as the start of another host.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]{0,4000}")


def own_path(text: str) -> str | None:
    """Return the text as a path that stays on its host and is safe in a header, or None."""
    path = quote(text, safe=punctuation, errors="replace")
    return path if _OWN_PATH.fullmatch(path) else None


def onward_path(visit: Visit, otherwise: str = "") -> str:
    """Return the path in `?next=`, or else the one given, or else the project's `open`."""
    request, address, preview, *_ = visit
    release = visit.release or preview.held
    usual = release.project.preview.open if release and address.own_label == preview.name else "/"
    return own_path(request.query.get("next") or otherwise) or own_path(usual) or "/"


def way_back(visit: Visit) -> dict[str, str]:
    """Return the link with which a refusal leads back to the app."""
    return {f"Go to the {'view' if visit.view else 'preview'}": onward_path(visit)}
