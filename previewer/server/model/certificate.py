"""The host names for which Caddy has asked to get a certificate."""

from datetime import datetime

from pydantic import Field

from previewer.server.model.record import Record, now


class Certificate(Record):
    """A host name that was allowed a certificate of its own. Its id is that name."""

    domain: str
    for_view: bool
    # Caddy asks again before each renewal.
    asked_at: datetime = Field(default_factory=now)
