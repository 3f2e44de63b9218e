"""The page /.previewer/as/LOGIN, on a preview's host or on a view's."""

import re
from dataclasses import dataclass, field, replace

from aiohttp import web

from previewer.common.config.project import MAIL
from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.common.names import SEPARATOR
from previewer.server.auth.callers import Caller
from previewer.server.auth.reviewers import may_log_in
from previewer.server.deploy.login_command import LoginCommands, LoginFailed
from previewer.server.deploy.login_output import Login
from previewer.server.gateway import limits, pages
from previewer.server.gateway.cookies import cookie_header
from previewer.server.gateway.crawlers import is_crawler
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.handovers import Handovers, Stop
from previewer.server.gateway.notices import Notices, page_for
from previewer.server.gateway.onward import onward_path, own_path, way_back
from previewer.server.gateway.pages import Page
from previewer.server.gateway.visit import Visit
from previewer.server.logins.magic_links import onward_cookie
from previewer.server.machines.gates import Gates
from previewer.server.machines.launch import Instance
from previewer.server.model import Use
from previewer.server.runloop.threads import Threads
from previewer.server.store import Store

NO_LOGIN = Page(
    404, "quiet", "This commit has no such login", "The page /.previewer/ lists those that it has."
)
NOT_A_REVIEWER = Page(
    403,
    "quiet",
    "This preview's logins are for its reviewers",
    "It has a secret or private data. Log in to previewer, or ask for a share link.",
)
NOT_FOR_CRAWLERS = Page(403, "quiet", "A login is for people", "Open this link in a browser.")
BUSY = Page(503, "busy", "This login cannot run now", "Try again in a moment.", transient=True)


@dataclass(frozen=True, kw_only=True)
class LoginPage:
    settings: Settings
    store: Store
    gates: Gates
    guard: Guard
    notices: Notices
    handovers: Handovers
    commands: LoginCommands
    _threads: Threads = field(default_factory=lambda: Threads("logins", 32, each=1, waiting=4))

    async def overview(self, visit: Visit, path: str) -> dict[str, object]:
        return {"logins": list(visit.release.project.logins) if visit.release else []}

    async def find(self, visit: Visit, parts: list[str]) -> web.Response | None:
        if len(parts) != 2 or parts[0] != "as":
            return None
        request, name = visit.request, parts[1].strip().lower()
        if request.method != "GET" or is_crawler(request):
            return pages.respond(request, NOT_FOR_CRAWLERS)
        visitor = await self.guard.visitor(visit)
        if not await self._may_log_in(visit, visitor):
            return self.guard.ask_for_login(visit, visitor, NOT_A_REVIEWER)
        if not visit.view and (trouble := page_for(visit.preview)):
            return await self.notices.respond(visit, trouble)
        try:
            return await self._log_in(visit, visitor, name)
        except LoginFailed as failure:
            page = Page(502, "bad", f"The login {name} failed", str(failure))
            if failure.errors and await self.notices.may_read_output(visitor, visit.preview):
                page = replace(page, output=failure.errors)
            return pages.respond(request, page, visit.preview, way_back(visit))
        except PreviewerError:
            return pages.respond(request, BUSY, visit.preview, way_back(visit))

    async def _log_in(self, visit: Visit, visitor: Caller, name: str) -> web.Response:
        if not (visit.release and name in visit.release.project.logins):
            return pages.respond(visit.request, NO_LOGIN, links=way_back(visit))
        id = await visit.view.open_for_changes() if visit.view else visit.preview.id
        async with self.gates.admit(id, timeout=limits.HOLD_SECONDS, use=Use.WRITTEN):
            # A deploy may have changed the logins, or what the preview holds, during the wait.
            visit = visit._replace(preview=self.store.previews.get(visit.preview.id))
            if not await self._may_log_in(visit, visitor):
                return self.guard.ask_for_login(visit, visitor, NOT_A_REVIEWER)
            if not (visit.release and (command := visit.release.project.logins.get(name))):
                return pages.respond(visit.request, NO_LOGIN, links=way_back(visit))
            # Strangers queue apart, so that they cannot crowd out those who have logged in.
            queue = f"{id} {await visitor.may_open(visit.preview)}"
            machine = Instance(id, visit.preview)
            login = await self._threads.run(queue, self.commands.run, machine, command)
        return self._hand_over(visit, login)

    def _hand_over(self, visit: Visit, login: Login) -> web.Response:
        """Give the cookies to each of the app's hosts, and the storage and the path to this one."""
        assert visit.release
        name, here = visit.preview.name, visit.address.label
        inbox = f"{name}{SEPARATOR}{MAIL}" if visit.release.project.captures_mail else None
        others = [each for each in visit.release.labels(name) if each not in (here, inbox)]
        stops = [
            Stop(origin, [cookie_header(*each, origin) for each in login.cookies.items()])
            for origin in map(visit.origin_of, [here, *others] if login.cookies else [here])
        ]
        first, onward = replace(stops[0], local_storage=login.storage), onward_path(visit)
        if login.path:
            label, link = _place_of(visit, login.path)
            if label == here:
                cookies = [*first.cookies, onward_cookie(first.origin, link, onward)]
                first = replace(first, cookies=cookies)
            destination = visit.origin_of(label) + link
        else:
            destination = first.origin + onward if stops[1:] else onward
        return self.handovers.begin(visit.request, [first, *stops[1:]], destination)

    async def _may_log_in(self, visit: Visit, visitor: Caller) -> bool:
        return await may_log_in(self.settings, self.store, visitor, visit.preview)


def _place_of(visit: Visit, link: str) -> tuple[str, str]:
    """Return the label and the path of a login's `path`, which may be a whole URL of the app's."""
    assert visit.release
    label, found = visit.address.label, re.match(r"https?://([^/:]*)(:\d+)?", link)
    if found and found[1] not in ("localhost", "127.0.0.1"):
        label = found[1].lower().removesuffix(f".{visit.address.domain}")
    path = own_path(link[found.end() :] if found else link)
    if not (path and visit.release.answers_on(visit.preview.name, label)):
        raise LoginFailed(
            "Its command printed a path that is not on one of the app's hosts.",
            'It must begin with "/", or with $PREVIEW_URL.',
        )
    return label, path
