"""The points at which a feature takes part in a request to a preview's host."""

from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from previewer.common.proxy.editing import Editor
from previewer.common.proxy.routes import Address
from previewer.server.gateway.pages import Page
from previewer.server.gateway.visit import Visit
from previewer.server.model import Preview
from previewer.server.runloop.hook import Hook

OpenPage = Callable[[web.BaseRequest, Address, Preview], web.Response]
# A handler that gets the parts of the path after /.previewer/, and returns None for a path that is
# not its own.
ReservedPages = Callable[[Visit, list[str]], Awaitable[web.Response | None]]
# A handler that answers a request, or returns the visit to let it go on, with the preview read anew
# if it has waited.
Interceptor = Callable[[Visit], Awaitable[web.StreamResponse | Visit]]
# A guard that returns None for a host that is not its own.
ViewGuard = Callable[[web.BaseRequest, Address], Awaitable[Visit | web.Response | None]]


class Replaced(Exception):
    """An editor raises this to give the visitor something in the place of the app's answer."""

    def __init__(self, instead: Page | web.Response) -> None:
        self.instead = instead


class GatewayHooks:
    def __init__(self) -> None:
        # These take the guard's place on the hosts of views and test copies.
        self.view_guards: list[ViewGuard] = []
        # By path, pages under /.previewer/ that need no access to the preview.
        self.open_pages: dict[str, OpenPage] = {}
        self.pages: list[ReservedPages] = []
        # By path, the handlers of forms that are posted to /.previewer/.
        self.forms: dict[str, Callable[[Visit], Awaitable[web.Response]]] = {}
        # Each returns further values for the page /.previewer/, given the app's path to go on at.
        self.overview: list[Callable[[Visit, str], Awaitable[Mapping[str, object]]]] = []
        # Each may answer a request in the place of the preview's own machine.
        self.interceptors: list[Interceptor] = []
        # Called when a request is passed to the preview's own machine.
        self.forwarding = Hook[[Visit]]()
        # Each may return an editor for a request that is passed to any machine.
        self.editors: list[Callable[[Visit], Editor | None]] = []
