"""What is kept of views: their host names, and the snapshot of a default branch."""

from typing import Literal

from previewer.server.model.record import Record, Value
from previewer.server.model.release import Release


class BaseView(Record):
    """A base that was deployed with one preview's variables. Its snapshot has the same id."""

    preview_id: str
    # A digest of the base and those variables.
    key: str
    release: Release


class Grant(Value):
    """The credentials with which a visitor entered a view. Each request checks them anew."""

    # A random id from a cookie on the preview's host.
    browser: str
    # Their login or share link, or else the mark of the admin token.
    token_id: str | None = None
    admin: str | None = None
    # The link to the checkpoint that they followed.
    key_id: str | None = None


class Lease(Record):
    """One visitor's view, and the name under which it answers. It outlasts the view's machine."""

    # The first label of the view's main host. None once that has gone to a later lease.
    name: str | None
    domain: str
    # The views that may have the name next. None if it is never given again.
    pool: str | None = None
    preview_id: str
    kind: Literal["checkpoint", "base"]
    subject_id: str
    grant: Grant
    # Whether its visitor could enter only because the preview is public.
    by_stranger: bool = False
    # Whether the visitor has written to the view, so that it must not start again unannounced.
    changed: bool = False
