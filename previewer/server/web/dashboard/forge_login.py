"""Logging in at the code host. After any fault, the visitor can try again with their link."""

import hmac
import logging
import secrets
from ipaddress import ip_address
from urllib.parse import urlencode

from aiohttp import web
from cachetools import TTLCache
from pydantic import ConfigDict

from previewer.common.config.settings import FORGE_TABLES, Settings
from previewer.common.errors import NotFound, PreviewerError
from previewer.server.auth.callers import Person
from previewer.server.auth.identities import Identities, digest_of
from previewer.server.forges.forge import Forge
from previewer.server.forges.oauth import OAuthLogin
from previewer.server.web import inputs
from previewer.server.web.dashboard.login import Onward
from previewer.server.web.dashboard.rendering import message_page
from previewer.server.web.dashboard.session import Browser, redirect
from previewer.server.web.inputs import PageQuery
from previewer.server.web.routing import Routes
from previewer.server.web.slow_work import SlowWork

log = logging.getLogger(__name__)

CALLBACK = "/login/callback"
LOGIN_SECONDS = 600
DESTINATION_SECONDS = 24 * 3600
DESTINATION_BYTES = 8 * 1024**2

open_routes = Routes()


class Destinations(TTLCache[str, str]):
    """The path to which each login leads, by its state. A link can be too long for a cookie."""

    def __init__(self) -> None:
        super().__init__(DESTINATION_BYTES, DESTINATION_SECONDS, getsizeof=lambda x: len(x) + 200)


class Callback(inputs.Input):
    model_config = ConfigDict(extra="ignore")

    code: str = ""
    state: str = ""


async def go_to_forge(
    asked: PageQuery[Onward],
    settings: Settings,
    forge: Forge | None,
    browser: Browser,
    destinations: Destinations,
) -> web.Response:
    verifier, callback = secrets.token_urlsafe(), settings.url + CALLBACK
    state = _state(verifier)
    response = redirect(_oauth(forge).authorize_url(callback, state, verifier))
    destinations[state] = asked.next
    browser.set_cookie(response, _cookie(state), verifier, LOGIN_SECONDS)
    return browser.mark(response)


for _table in FORGE_TABLES:
    open_routes.get(f"/login/{_table}")(go_to_forge)


@open_routes.get(CALLBACK)
async def return_from_forge(
    request: web.Request,
    asked: PageQuery[Callback],
    settings: Settings,
    forge: Forge | None,
    identities: Identities,
    browser: Browser,
    destinations: Destinations,
    slow: SlowWork,
) -> web.Response:
    oauth, callback = _oauth(forge), settings.url + CALLBACK
    verifier, onward = browser.cookie(_cookie(asked.state)), destinations.get(asked.state, "/")

    def try_again(status: int, title: str) -> web.Response:
        link = ("Try again", f"/login/{oauth.settings.table}?{urlencode({'next': onward})}")
        return message_page(request, title, "You are not logged in yet.", status=status, link=link)

    if not (verifier and hmac.compare_digest(digest_of(asked.state), digest_of(_state(verifier)))):
        return try_again(401, "The login took too long, was used already, or began elsewhere")
    if not asked.code:
        return try_again(401, "The login was cancelled")
    try:
        login = await slow.logins.run(
            _client_address(request), oauth.login_for, callback, asked.code, verifier
        )
    except PreviewerError as error:
        # The error's advice is for the operator, so it goes to the log.
        log.warning("a login failed", extra={"error": str(error)})
        return try_again(error.status, f"{oauth.settings.title} did not confirm the login")
    response = await browser.log_in(Person(login, identities.repositories), onward)
    browser.set_cookie(response, _cookie(asked.state), "", 0)
    return response


def _oauth(forge: Forge | None) -> OAuthLogin:
    if not (forge and forge.login):
        raise NotFound("This server has no login through a code host.", "Use the admin token.")
    return forge.login


def _client_address(request: web.Request) -> str:
    """Return the client's IP address.

    A peer on loopback is the TLS terminator, which alone knows who the client is.
    """
    peer = request.remote or ""
    forwarded = ",".join(request.headers.getall("X-Forwarded-For", [])).rpartition(",")[2].strip()
    return forwarded if forwarded and peer and ip_address(peer).is_loopback else peer


def _state(verifier: str) -> str:
    return digest_of(f"state {verifier}")


def _cookie(state: str) -> str:
    """Return the name of a login's cookie. Each tab's login has its own."""
    return f"login-{digest_of(state)[:8]}"
