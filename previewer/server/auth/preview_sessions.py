"""What carries a login from the dashboard's host to a preview's. It opens that preview alone.

A ticket travels in a URL for a minute. The preview's host trades it for a preview session, which
is kept in a cookie.
"""

import hmac
import secrets
from datetime import datetime, timedelta
from typing import Literal, TypeVar

import jwt
from pydantic import BaseModel

from previewer.common.config.settings import Settings
from previewer.common.names import COOKIE_PREFIX
from previewer.server.model import Preview, now
from previewer.server.store.keyfile import read_key

ENTRANCE = "/.previewer/enter"
TICKET_TIME = timedelta(minutes=1)
# This cookie holds a session too, for the preview's name and all below it. The prefix `__Host-`
# would forbid that.
TENANTS_COOKIE = f"{COOKIE_PREFIX}tenants"
# A browser that came by a share link has this, so that it can be told when the link has ended.
INVITED_COOKIE = f"{COOKIE_PREFIX}invited"

M = TypeVar("M", bound=BaseModel)
Use = Literal["ticket", "visitor"]
# A visitor's session has this word in its cookie's name and in its seal.
SESSION: Use = "visitor"


class PreviewSession(BaseModel):
    token_id: str
    # The preview's host labels that have been given the cookie.
    labels: list[str] = []
    # For a ticket: where the visitor is going.
    destination: str = ""


class PreviewSessions:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._key = read_key(settings.state_dir / "session-key", secrets.token_urlsafe)
        self.secure = settings.url.startswith("https:")

    def cookie_name(self, purpose: str) -> str:
        """Return a cookie's name, with the prefix `__Host-` on HTTPS.

        No sibling host can set a cookie with that prefix, but it needs HTTPS.
        """
        return f"{'__Host-' if self.secure else ''}{COOKIE_PREFIX}{purpose}"

    def entrance(self, preview: Preview, label: str, ticket: PreviewSession) -> str:
        """Return the URL at which one of the preview's hosts trades the ticket for a cookie."""
        sealed = self.seal("ticket", preview, ticket, now() + TICKET_TIME)
        return f"{self._settings.preview_url(label, preview.isolated)}{ENTRANCE}?ticket={sealed}"

    def link_secret(self, token_id: str) -> str:
        """Derive a link's secret from its token's id, so that the link can be shown again."""
        return self.derive("link", token_id)

    def derive(self, purpose: str, id: str) -> str:
        """Return a secret that only this server can compute from the id."""
        return hmac.new(self._key.encode(), f"{purpose} {id}".encode(), "sha256").hexdigest()[:40]

    def seal(self, use: Use, preview: Preview, content: BaseModel, until: datetime) -> str:
        """Return the content as a signed JWT, which is good only for this purpose and preview."""
        return jwt.encode(
            content.model_dump() | {"aud": f"{use} {preview.id}", "exp": until}, self._key
        )

    def read(self, use: Use, preview: Preview, sealed: str, model: type[M]) -> M | None:
        """Return the content of what `seal` made, or None if it is invalid or has expired."""
        try:
            fields = jwt.decode(sealed, self._key, ["HS256"], audience=f"{use} {preview.id}")
            return model(**fields)
        except (jwt.PyJWTError, UnicodeError):
            return None
