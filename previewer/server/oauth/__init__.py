"""One OAuth callback for all of a repository's previews, whose own URLs nobody can register."""

from previewer.server.core import Core
from previewer.server.feature import (
    Feature,
)
from previewer.server.oauth import callbacks
from previewer.server.oauth.app_logins import RETURN, AppLogins
from previewer.server.oauth.relay import OAuthRelay


def install(core: Core) -> Feature:
    logins = AppLogins(core.settings)
    relay = OAuthRelay(core.settings, core.store, logins)
    core.gateway.hooks.editors.append(relay.editor_for)
    core.gateway.hooks.open_pages[RETURN] = relay.answer
    return Feature(open_pages=callbacks.open_routes, parts={AppLogins: logins})
