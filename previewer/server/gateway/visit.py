"""A request that has been let in."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from aiohttp import web

from previewer.common.proxy.exchange import SAFE_METHODS
from previewer.common.proxy.routes import Address
from previewer.server.auth.callers import Caller
from previewer.server.model import Preview, Release


@dataclass(frozen=True)
class Anonymous(Caller):
    """The visitor of a public page, who is not asked for a token."""

    # Whether the page is one of a private preview's `public_paths`.
    at_private_preview: bool = False


ANYONE = Anonymous()


class VisitedView(Protocol):
    """The view on whose host a request has come, as other features may use it."""

    @property
    def release(self) -> Release: ...

    @property
    def visitor(self) -> Caller:
        """The caller who entered it."""

    def label_for(self, label: str) -> str:
        """Return the label of the view's host that stands for one of the preview's."""

    def link_to(self, label: str, target: str) -> str:
        """Return the path on the preview's host that leads anyone to this page of their view."""

    async def open_for_changes(self) -> str:
        """Start the view's machine if need be, and return its id, which is also its gate's."""


class Visit(NamedTuple):
    request: web.BaseRequest
    # The address that the app is told. In a view, that is still the preview's.
    address: Address
    preview: Preview
    caller: Caller
    view: VisitedView | None = None

    @property
    def release(self) -> Release | None:
        """The release that answers the request."""
        return self.view.release if self.view else self.preview.status.release

    def origin_of(self, label: str) -> str:
        """Return the origin at which this visitor reaches one of the preview's hosts."""
        return self.address.with_label(self.view.label_for(label) if self.view else label).origin


def only_reads(request: web.BaseRequest) -> bool:
    """Whether a request changes nothing. A WebSocket counts as writing, since its messages may."""
    is_websocket = request.headers.get("Upgrade", "").lower() == "websocket"
    return request.method in SAFE_METHODS and not is_websocket
