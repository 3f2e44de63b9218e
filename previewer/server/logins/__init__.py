"""One-click logins: a command in the guest makes a session, and the gateway hands it over."""

from previewer.server.core import Core
from previewer.server.feature import Feature
from previewer.server.logins.magic_links import go_on_after_login
from previewer.server.logins.page import LoginPage


def install(core: Core) -> Feature:
    gateway = core.gateway
    page = LoginPage(
        settings=core.settings,
        store=core.store,
        gates=core.gates,
        guard=gateway.guard,
        notices=gateway.notices,
        handovers=gateway.handovers,
        commands=core.logins,
    )
    gateway.hooks.pages.append(page.find)
    gateway.hooks.overview.append(page.overview)
    gateway.hooks.editors.append(go_on_after_login)
    return Feature()
