"""The form for a bug report. It is for those with a login, and those with a share link."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from aiohttp import web
from pydantic import Field

from previewer.common.config.settings import Settings
from previewer.common.errors import (
    Conflict,
    Forbidden,
    Invalid,
    PreviewerError,
    Unauthorized,
    Unavailable,
)
from previewer.common.proxy.routes import Hosts
from previewer.server.auth.callers import Caller, ShareLinkHolder
from previewer.server.auth.identities import Identities, digest_of
from previewer.server.auth.reviewers import is_reviewer
from previewer.server.bug_reports.screen import Screen, Screens
from previewer.server.bug_reports.service import MAX_TEXT, BugReports, Sender
from previewer.server.gateway.onward import own_path
from previewer.server.gateway.reviewer import PREFIX
from previewer.server.model import Preview, new_id
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of
from previewer.server.web import inputs
from previewer.server.web.access import Access
from previewer.server.web.dashboard.rendering import render
from previewer.server.web.dashboard.session import Browser, redirect, to_login
from previewer.server.web.inputs import Form, PageQuery
from previewer.server.web.routing import Provider, Routes

open_routes = Routes()


class Place(inputs.Input):
    label: str = Field(default="", max_length=253)
    path: inputs.Path = "/"
    # The key of the screen that was captured on the preview's host.
    screen: str = ""
    # The id of the report that has been sent.
    id: str | None = None


class Report(inputs.Input):
    id: str = Field(pattern="^[0-9a-f]{8,64}$")
    text: str = ""
    # A path or a whole URL, as the reviewer has corrected it.
    page: str = ""
    screen: str = ""


@dataclass(frozen=True)
class Reporting:
    """One request to the form, with what its handlers share."""

    request: web.Request
    settings: Settings
    store: Store
    identities: Identities
    screens: Screens
    browser: Browser

    async def reporter(self, name: str) -> tuple[Preview, Caller]:
        """Return the preview and the caller who may report on it. Raise Unauthorized if nobody."""
        browser, holder = self.browser, self.identities.holder
        if preview := self.store.previews.last(name=name, removed_at=None):
            for token in (browser.login, browser.share_link(preview)):
                with suppress(Unauthorized):
                    if await is_reviewer(self.settings, self.store, holder(token), preview):
                        return preview, holder(token)
        raise Forbidden(
            f"{holder(browser.login).name} may not report on this preview, or it is gone.",
            "Ask for access to its repository, or for a share link.",
        )

    async def sender(self, caller: Caller, preview: Preview) -> Sender:
        if isinstance(caller, ShareLinkHolder) and caller.token:
            return Sender(caller.name, digest_of(caller.token.id + self.browser.cookie("browser")))
        with suppress(Unauthorized):
            if await self.identities.holder(self.browser.share_link(preview)).may_open(preview):
                return Sender(caller.name, caller.name)
        return Sender(caller.name, caller.name, is_stranger=not await caller.may_open(preview))

    def screen_at(self, preview: Preview, place: Place) -> Screen:
        """Return the screen that was captured, or else one with only the place."""
        release = preview.status.release
        return self.screens.find(place.screen, preview) or Screen(
            preview_id=preview.id,
            label=place.label if preview.answers_on(place.label) else preview.name,
            path=own_path(place.path) or "/",
            sha=release.sha if release else None,
        )

    def corrected(self, preview: Preview, screen: Screen, page: str) -> Screen:
        """Return the screen with the page that the form gives, or raise Invalid."""
        label, path = screen.label, page.strip() or screen.path
        if url := re.match(r"https?://([^/?#]*)/?", path, re.IGNORECASE):
            address = Hosts.of_server(self.settings).find(url[1])
            label, path = address.label if address else "", f"/{path[url.end() :]}"
        checked = None if path.startswith(PREFIX) else own_path(path)
        if not (checked and preview.answers_on(label)):
            raise Invalid(
                "That page is not one of this preview's.",
                "Give a path such as /cart, or the page's address, of up to 4,000 characters.",
            )
        return screen.model_copy(update={"label": label, "path": checked})

    def form(self, name: str, sent: Report, error: PreviewerError | None = None) -> web.Response:
        """Return the form. After a refusal, it has all that was typed."""
        screen = self.screens.unseal(sent.screen)
        preview = screen and self.store.previews.last(id=screen.preview_id)
        withheld = preview and privacy_of(self.settings, self.store, preview).withheld
        response = render(
            self.request,
            "bug_reports/form.html",
            error.status if error else 200,
            preview_name=name,
            number=preview and preview.number,
            withheld=withheld,
            screen=screen,
            sent=sent,
            error=error and str(error),
            needs_login=isinstance(error, Unauthorized),
            max_text=MAX_TEXT,
        )
        return self.browser.mark(response)


Context = Annotated[Reporting, Provider(Reporting)]


@open_routes.get("/report/{preview}")
async def show(preview: str, place: PageQuery[Place], context: Context) -> web.Response:
    request, settings, store = context.request, context.settings, context.store
    try:
        found, _ = await context.reporter(preview)
    except Unauthorized:
        return to_login(settings, request.raw_path)
    screen = context.screen_at(found, place)
    if report := store.bug_reports.last(id=place.id, preview_id=found.id):
        return render(
            request,
            "bug_reports/sent.html",
            report=report,
            command=store.commands.last(id=report.command_id),
            checkpoint=store.checkpoints.last(id=report.command_id),
            back=settings.preview_url(screen.label, found.isolated) + screen.path,
        )
    blank = Report(id=new_id(), page=screen.path, screen=context.screens.seal(screen))
    return context.form(preview, blank)


@open_routes.post("/report/{preview}")
async def send(
    preview: str, place: PageQuery[Place], sent: Form[Report], reports: BugReports, context: Context
) -> web.Response:
    try:
        found, caller = await context.reporter(preview)
        screen = context.screens.unseal(sent.screen) or context.screen_at(found, place)
        if screen.preview_id != found.id:
            raise Conflict("The preview has been built anew since.", "Look for the bug there.")
        screen, sender = (
            context.corrected(found, screen, sent.page),
            await context.sender(caller, found),
        )
        await asyncio.to_thread(reports.file, sent.id, sender, sent.text, screen)
    except Unauthorized:
        ended = Unauthorized("Your login or link has ended.", "Get a new one in another tab.")
        return context.form(preview, sent, ended)
    except (Conflict, Forbidden, Invalid, Unavailable) as error:
        return context.form(preview, sent.model_copy(update={"id": new_id()}), error)
    access = Access(caller, context.identities, context.store, context.settings)
    await access.audit("report a bug", found.name, sent.id)
    # The id is on the pull request, so it must not be enough to learn the page.
    query = urlencode({"id": sent.id, "label": screen.label, "path": screen.path})
    return redirect(f"{context.request.path}?{query}")
