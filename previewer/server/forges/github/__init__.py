"""GitHub as the code host."""

from functools import partial

from previewer.common.config.github import GitHubSettings
from previewer.common.config.settings import Settings
from previewer.server.forges.forge import Forge
from previewer.server.forges.github import checks, schemas
from previewer.server.forges.github.events import WEBHOOKS
from previewer.server.forges.github.oidc import Verifier
from previewer.server.forges.github.reader import GitHubReader
from previewer.server.forges.github.transport import Request, Transport
from previewer.server.forges.github.writer import GitHubWriter
from previewer.server.forges.local_links import hidden_links
from previewer.server.forges.oauth import OAuthLogin


def connect(
    server: Settings, settings: GitHubSettings, transport: Transport | None = None
) -> Forge:
    reader = GitHubReader(settings, transport)
    return Forge(
        settings=settings,
        webhooks=WEBHOOKS,
        reader=reader,
        writer=partial(GitHubWriter, reader, hidden_links(server)),
        login=OAuthLogin(settings, partial(_login_of, settings)) if settings.client_id else None,
        jobs=Verifier(settings, server.url),
        examine=partial(checks.examine, settings),
    )


def _login_of(settings: GitHubSettings, token: str) -> str:
    request = Request("GET", "/user", "a user's token")
    return Transport(settings.api_url).send(request, token, schemas.User)[0].login
