"""Gitea as the code host. It has no check runs, no deployments and no tokens for jobs."""

from functools import partial

from previewer.common.config.gitea import GiteaSettings
from previewer.common.config.settings import Settings
from previewer.server.forges.forge import Forge
from previewer.server.forges.gitea import checks, events, schemas
from previewer.server.forges.gitea.api import Api
from previewer.server.forges.gitea.reader import GiteaReader
from previewer.server.forges.gitea.writer import GiteaWriter
from previewer.server.forges.local_links import hidden_links
from previewer.server.forges.oauth import OAuthLogin

# Without a scope, a person would grant their whole account.
_LOGIN_QUERY = {"scope": "read:user"}


def connect(server: Settings, settings: GiteaSettings) -> Forge:
    assert settings.token, "the settings require it"
    api = Api(settings.web_url).with_token(settings.token.get_secret_value())
    reader = GiteaReader(settings, api)
    login = OAuthLogin(settings, partial(_login_of, api), _LOGIN_QUERY)
    return Forge(
        settings=settings,
        webhooks=events.webhooks(settings),
        reader=reader,
        writer=partial(GiteaWriter, api, reader, hidden_links(server)),
        login=login if settings.client_id else None,
        jobs=None,
        examine=partial(checks.examine, api, settings, server.url),
    )


def _login_of(api: Api, token: str) -> str:
    return api.with_token(token).get("/user", schemas.User).login
