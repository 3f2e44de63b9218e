"""Logging in, and passing a login on: to a private preview, or to the command line."""

import asyncio
from contextlib import suppress

from aiohttp import web
from pydantic import Field

from previewer.common.config.settings import Settings
from previewer.common.errors import Forbidden, NotFound, PreviewerError, Unauthorized
from previewer.server.auth.callers import Admin
from previewer.server.auth.identities import Identities
from previewer.server.auth.preview_sessions import PreviewSession
from previewer.server.model import Preview, Token
from previewer.server.previews.link_paths import LinkPaths
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of
from previewer.server.web import inputs
from previewer.server.web.access import Access
from previewer.server.web.dashboard.rendering import message_page, render
from previewer.server.web.dashboard.session import Browser, redirect
from previewer.server.web.inputs import Form, PageQuery
from previewer.server.web.routing import Routes

open_routes = Routes()
routes = Routes()


class Onward(inputs.Input):
    next: inputs.Path = "/"


class AdminLogin(Onward):
    token: str = ""


class Place(inputs.Input):
    label: str = Field(default="", max_length=253)
    path: inputs.Path = "/"


class CliLogin(inputs.Input):
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")


@open_routes.get("/login")
async def show_login(
    request: web.Request, onward: PageQuery[Onward], settings: Settings, browser: Browser
) -> web.Response:
    return browser.mark(_login_page(request, settings, onward, refused=False))


@open_routes.post("/login")
async def log_in_as_admin(
    request: web.Request,
    asked: Form[AdminLogin],
    settings: Settings,
    identities: Identities,
    browser: Browser,
) -> web.Response:
    if not identities.is_admin_token(asked.token.strip()):
        return _login_page(request, settings, asked, refused=True)
    return await browser.log_in(Admin(), asked.next)


@open_routes.get("/share/{secret}")
async def follow_share(
    secret: str,
    settings: Settings,
    store: Store,
    identities: Identities,
    link_paths: LinkPaths,
    browser: Browser,
) -> web.Response:
    if (token := identities.find(secret)) and token.preview_id:
        preview = store.previews.get(token.preview_id)
        with suppress(Unauthorized):
            if not preview.spec.removed_at and await identities.holder(token).may_open(preview):
                place = Place(path=await asyncio.to_thread(link_paths.path, preview))
                login = await _writers_login(identities, browser, preview)
                response = _enter(settings, identities, login or token, preview, place)
                browser.keep_share_link(response, preview, token, secret)
                return response
    raise NotFound(
        "This link has expired or was revoked, or its preview was removed.", "Ask for a new link."
    )


@routes.post("/logout")
async def log_out(browser: Browser) -> web.Response:
    return await browser.log_out()


@routes.get("/open/{preview}")
async def open_preview(
    preview: str,
    place: PageQuery[Place],
    access: Access,
    settings: Settings,
    store: Store,
    identities: Identities,
) -> web.Response:
    caller, found = access.caller, store.previews.last(name=preview)
    # At a public preview, the session only says who the visitor is.
    is_public = found and not privacy_of(settings, store, found).is_private
    if not (found and caller.token and (is_public or await caller.may_open(found))):
        raise Forbidden(
            f"{caller.name} may not open this preview.",
            "Ask for access to its repository, or for a share link.",
        )
    return _enter(settings, identities, caller.token, found, place)


@routes.get("/terminal")
async def show_cli_login(request: web.Request, asked: PageQuery[CliLogin]) -> web.Response:
    return render(request, "cli_login.html", digest=asked.digest)


@routes.post("/terminal")
async def approve_cli_login(
    request: web.Request, asked: Form[CliLogin], access: Access, identities: Identities
) -> web.Response:
    """Store the command line's token, given the digest of its secret.

    The command line made the secret and keeps it, so nothing is stored until this approval.
    """
    token = await asyncio.to_thread(identities.issue, access.caller, "cli", asked.digest)
    await access.audit("log in", "command line", token.id)
    return message_page(request, "The command line is logged in", "You can close this tab.")


def _login_page(
    request: web.Request, settings: Settings, onward: Onward, *, refused: bool
) -> web.Response:
    forge = settings.forge if settings.has_forge_login else None
    values = {"onward": onward.next, "forge": forge, "refused": refused}
    return render(request, "login.html", 401 if refused else 200, **values)


async def _writers_login(
    identities: Identities, browser: Browser, preview: Preview
) -> Token | None:
    """Return the browser's login, if that allows more than a share link would."""
    with suppress(PreviewerError):
        if await identities.holder(browser.login).collaborates_on(preview):
            return browser.login
    return None


def _enter(
    settings: Settings, identities: Identities, token: Token, preview: Preview, place: Place
) -> web.Response:
    label = place.label if place.label in preview.labels else preview.name
    final = place.label if preview.answers_on(place.label) else label
    destination = settings.preview_url(final, preview.isolated) + place.path
    ticket = PreviewSession(token_id=token.id, destination=destination)
    response = redirect(identities.preview_sessions.entrance(preview, label, ticket))
    response.headers["Referrer-Policy"] = "no-referrer"
    return response
