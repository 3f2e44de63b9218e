"""The gateway's part in an app's OAuth login: noting that it begins, and handing it its answer."""

from functools import partial

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.proxy.editing import Answer, Editor
from previewer.common.proxy.headers import Headers, values_of
from previewer.common.proxy.routes import Address
from previewer.server import policy
from previewer.server.gateway import pages
from previewer.server.gateway.cookies import cookie_in
from previewer.server.gateway.visit import Visit
from previewer.server.model import Preview
from previewer.server.oauth.app_logins import LOGIN_SECONDS, RETURN, AppLogins
from previewer.server.policy.callbacks import callback_path
from previewer.server.store import Store
from previewer.server.store.rules import rules_of

LOGIN_LOST = pages.Page(
    400,
    "quiet",
    "This login cannot be finished",
    "It took too long, was used already, or began in another browser. Log in to the app again.",
)


class OAuthRelay:
    def __init__(self, settings: Settings, store: Store, logins: AppLogins) -> None:
        self._settings = settings
        self._store = store
        self._logins = logins

    def editor_for(self, visit: Visit) -> Editor | None:
        # A view has no network, so it could not finish a login.
        return None if visit.view else _NotingRedirects(self, visit)

    def note(self, preview: Preview, address: Address, location: str) -> Headers:
        """Note a redirect to a provider, and return the cookie that binds it to this browser."""
        if "redirect_uri=" not in location or not self._is_trusted(preview):
            return []
        origin = self._settings.preview_url(address.label, preview.isolated)
        if (
            login := self._logins.begin(preview.id, callback_path(preview), origin, location)
        ) is None:
            return []
        cookie = (
            f"{login.cookie}={login.secret}; Path={RETURN}; Max-Age={LOGIN_SECONDS}; HttpOnly; "
            f"SameSite=Lax{'; Secure' if address.scheme == 'https' else ''}"
        )
        return [("Set-Cookie", cookie)]

    def answer(self, request: web.BaseRequest, _: Address, preview: Preview) -> web.Response:
        """Pass a returning browser on to the app's callback. It needs no access to the preview."""
        key, cookie = request.query.get("answer", ""), partial(cookie_in, request)
        onward = self._is_trusted(preview) and self._logins.deliver(key, preview.id, cookie)
        return pages.redirect(onward) if onward else pages.respond(request, LOGIN_LOST)

    def _is_trusted(self, preview: Preview) -> bool:
        return policy.is_trusted(preview, rules_of(self._store, preview.origin))


class _NotingRedirects(Editor):
    def __init__(self, relay: OAuthRelay, visit: Visit) -> None:
        self._relay = relay
        self._visit = visit

    def response(self, answer: Answer) -> None:
        if answer.status >= 300 and (locations := values_of(answer.fields, "location")):
            answer.fields += self._relay.note(
                self._visit.preview, self._visit.address, locations[0]
            )
