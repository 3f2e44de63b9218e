"""Logging in, and passing a login on: to a private preview, or to the command line."""

import asyncio
import hmac
import secrets
from typing import Annotated
from urllib.parse import quote, unquote

from aiohttp import web
from pydantic import ConfigDict, Field

from previewer.auth.callers import Admin, Person
from previewer.auth.identities import digest_of
from previewer.auth.passes import Pass
from previewer.config.settings import GitHubSettings
from previewer.errors import Forbidden, NotFound, Unauthorized
from previewer.github import oauth
from previewer.model import Preview, Token, now
from previewer.web import inputs
from previewer.web.auth import CALLER, CONTEXT, IDENTITIES, audit
from previewer.web.dashboard import session
from previewer.web.dashboard.rendering import message_page, render
from previewer.web.dashboard.session import SESSION, redirect

CALLBACK = "/login/callback"
LOGIN_SECONDS = 600

open_routes = web.RouteTableDef()
routes = web.RouteTableDef()

# It is always put after one of our own origins.
Path = Annotated[str, Field(pattern=r"^/[^\x00-\x20\x7f]*$", max_length=8000)]


class Onward(inputs.Input):
    next: Path = "/"


class AdminLogin(Onward):
    token: str = ""


class Callback(inputs.Input):
    model_config = ConfigDict(extra="ignore")

    code: str = ""
    state: str = ""


class Place(inputs.Input):
    label: str = ""
    path: Path = "/"


class Terminal(inputs.Input):
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")


@open_routes.get("/login")
async def show_login(request: web.Request) -> web.Response:
    github = request.app[CONTEXT].settings.github
    onward = inputs.query(request, Onward).next
    return render(
        request, "login.html", onward=onward, with_github=bool(github and github.client_id)
    )


@open_routes.post("/login")
async def log_in_as_admin(request: web.Request) -> web.Response:
    asked = await inputs.form(request, AdminLogin)
    if not request.app[IDENTITIES].is_admin_token(asked.token.strip()):
        raise Unauthorized(
            "That is not the admin token.", "It is the file admin-token in state_dir."
        )
    return await session.begin(request, Admin(), asked.next)


@open_routes.get("/login/github")
async def go_to_github(request: web.Request) -> web.Response:
    verifier, onward = secrets.token_urlsafe(), inputs.query(request, Onward).next
    callback = request.app[CONTEXT].settings.url + CALLBACK
    response = redirect(oauth.authorize_url(_github(request), callback, _state(verifier), verifier))
    attempt = f"{verifier}.{quote(onward if len(onward) < 1000 else '/', safe='')}"
    session.set_cookie(request, response, "login", attempt, LOGIN_SECONDS)
    return response


@open_routes.get(CALLBACK)
async def return_from_github(request: web.Request) -> web.Response:
    asked = inputs.query(request, Callback)
    verifier, _, onward = session.cookie(request, "login").partition(".")
    began_here = verifier and hmac.compare_digest(
        digest_of(asked.state), digest_of(_state(verifier))
    )
    if not (began_here and asked.code and unquote(onward).startswith("/")):
        raise Unauthorized(
            "The login was cancelled, took too long or began elsewhere.", "Try again."
        )
    callback = request.app[CONTEXT].settings.url + CALLBACK
    login = await asyncio.to_thread(
        oauth.login_for, _github(request), callback, asked.code, verifier
    )
    person = Person(login, request.app[IDENTITIES].repositories)
    return await session.begin(request, person, unquote(onward))


@open_routes.get("/share/{secret}")
async def follow_share(request: web.Request) -> web.Response:
    token = request.app[IDENTITIES].find(request.match_info["secret"])
    if not (token and token.preview_id and token.expires_at > now()):
        raise NotFound("This link has expired, or was revoked.", "Ask for a new one.")
    preview = request.app[CONTEXT].store.previews.get(token.preview_id)
    path = preview.release.project.preview.open if preview.release else "/"
    return _enter(request, token, preview, Place(path=path))


@routes.post("/logout")
async def log_out(request: web.Request) -> web.Response:
    await asyncio.to_thread(request.app[CONTEXT].store.tokens.delete, id=request[SESSION].id)
    return redirect("/login")


@routes.get("/open/{preview}")
async def open_preview(request: web.Request) -> web.Response:
    caller, name = request[CALLER], request.match_info["preview"]
    preview = request.app[CONTEXT].store.previews.last(name=name)
    if preview is None or not (await asyncio.to_thread(caller.may_open, preview)):
        raise Forbidden(
            f"{caller.name} may not open this preview.",
            "Ask for access to its repository, or for a share link.",
        )
    return _enter(request, request[SESSION], preview, inputs.query(request, Place))


@routes.get("/terminal")
async def show_terminal_login(request: web.Request) -> web.Response:
    return render(request, "terminal.html", digest=inputs.query(request, Terminal).digest)


@routes.post("/terminal")
async def approve_terminal_login(request: web.Request) -> web.Response:
    """The command line made the secret and keeps it, so nothing is stored until this approval."""
    digest = (await inputs.form(request, Terminal)).digest
    token = await asyncio.to_thread(request.app[IDENTITIES].issue, request[CALLER], "cli", digest)
    await audit(request, "log in", "command line", token.id)
    return message_page(request, "The command line is logged in", "You can close this tab.")


def _enter(request: web.Request, token: Token, preview: Preview, place: Place) -> web.Response:
    label = place.label if place.label in preview.labels else preview.name
    destination = request.app[CONTEXT].settings.preview_url(label, preview.isolated) + place.path
    ticket = Pass(token_id=token.id, destination=destination)
    response = redirect(request.app[IDENTITIES].passes.entrance(preview, label, ticket))
    response.headers["Referrer-Policy"] = "no-referrer"
    return response


def _github(request: web.Request) -> GitHubSettings:
    github = request.app[CONTEXT].settings.github
    if not (github and github.client_id):
        raise NotFound("This server has no GitHub login.", "Use the admin token.")
    return github


def _state(verifier: str) -> str:
    return digest_of(f"state {verifier}")
