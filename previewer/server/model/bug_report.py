"""Bug reports, which reviewers file from a preview."""

import re
from typing import Literal

from pydantic import Field

from previewer.server.model.record import Record, Value

# A path's first segment names a page if it is one short word. Any other may be a token.
_PAGE = re.compile(r"/(?:[a-z]{1,12}(?:/|$|(?=[?#])))?[?#]?")


class AppCookie(Value):
    # The label of the host that has it.
    label: str
    name: str
    value: str
    path: str = "/"


class AppSession(Value):
    """What a browser holds for an app. It is stored only encrypted."""

    format: Literal[1] = 1
    cookies: tuple[AppCookie, ...] = ()
    # The label of the host whose storage this is.
    label: str
    local_storage: dict[str, str] = Field(default_factory=dict)
    session_storage: dict[str, str] = Field(default_factory=dict)


class BugReport(Record):
    """A reviewer's bug report. Its id comes with the form, so a second submission is recognised."""

    preview_id: str
    pull_request_id: str | None
    author: str
    # Tells apart the guests who have one `author`.
    sender: str = ""
    # Whether the author could report only because the preview is public.
    by_stranger: bool = False
    # The text and the place come from a visitor, and are untrusted. No label means the main host.
    text: str
    label: str | None = None
    path: str
    # The window's size, such as "390x844".
    window: str | None = None
    # An encrypted `AppSession`, which is dropped after the report's checkpoint.
    sealed_session: str | None = Field(default=None, repr=False)
    # The commit that the reviewer saw.
    sha: str
    # The command that saves the machine. Its checkpoint has the same id.
    command_id: str
    posted: bool = False

    @property
    def page(self) -> str:
        """The start of the path, for readers who may not see the preview's data."""
        shown = found[0] if (found := _PAGE.match(self.path)) else ""
        return shown if shown == self.path else f"{shown}…"
