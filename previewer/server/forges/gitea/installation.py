"""What previewer needs made on Gitea: a token, an OAuth application and webhooks."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import BaseModel, Field

from previewer.common.config.gitea import GiteaSettings
from previewer.common.errors import NotFound, Unauthorized
from previewer.server.forges.gitea import schemas
from previewer.server.forges.gitea.api import SCOPES, Api
from previewer.server.forges.gitea.events import EVENTS

CALLBACK = "/login/callback"
_APPLICATIONS = "/user/applications/oauth2"


class _NewToken(BaseModel):
    sha1: str = Field(repr=False)


class OAuthClient(BaseModel):
    client_id: str
    client_secret: str = Field(repr=False)


class Application(BaseModel):
    id: int
    client_id: str
    redirect_uris: list[str]


def make_token(api: Api) -> str:
    """Make a token with just the scopes that the server needs. Gitea takes a password for this."""
    login = api.get("/user", schemas.User).login
    body = {"name": f"previewer-{secrets.token_hex(3)}", "scopes": SCOPES}
    return api.write("POST", f"/users/{login}/tokens", _NewToken, body).sha1


def make_oauth_client(api: Api, server_url: str, id: int | None = None) -> OAuthClient:
    """Make the application, or point the one with this id here. Either way its secret is new."""
    body = {
        "name": "previewer",
        "redirect_uris": [server_url + CALLBACK],
        "confidential_client": True,
    }
    method, path = ("PATCH", f"{_APPLICATIONS}/{id}") if id else ("POST", _APPLICATIONS)
    return api.write(method, path, OAuthClient, body)


def find_application(api: Api, client_id: str) -> Application | None:
    listed = api.all_pages(_APPLICATIONS, list[Application])
    return next((each for each in listed if each.client_id == client_id), None)


def hook_place(pattern: str) -> str | None:
    """Return where the webhook for a pattern of `repositories` belongs, or None for the site."""
    owner, _, name = pattern.partition("/")
    if not set(owner).isdisjoint("*?"):
        return None
    return f"/repos/{pattern}" if set(name).isdisjoint("*?") else f"/orgs/{owner}"


def replace_hook(
    api: Api, place: str, server_url: str, secret: str, former_urls: Sequence[str] = ()
) -> None:
    """Give a repository or an organisation its webhook. Gitea cannot change a hook's secret."""
    earlier = [each for url in {server_url, *former_urls} for each in hooks_at(api, place, url)]
    config = {"url": f"{server_url}/webhook", "content_type": "json", "secret": secret}
    body = {"type": "gitea", "active": True, "events": list(EVENTS), "config": config}
    # A proxy in front of the server may ask for it.
    body["authorization_header"] = earlier[-1].authorization_header if earlier else ""
    api.write("POST", f"{place}/hooks", schemas.Hook, body)
    for each in earlier:
        api.write("DELETE", f"{place}/hooks/{each.id}", object)


def hooks_at(api: Api, place: str, server_url: str) -> Iterator[schemas.Hook]:
    """Yield the webhooks there that lead to this server, if the account may see them."""
    with suppress(NotFound, Unauthorized):
        hooks = api.all_pages(f"{place}/hooks", list[schemas.Hook])
        yield from (each for each in hooks if each.config.url == f"{server_url}/webhook")


def served_repositories(api: Api, settings: GiteaSettings) -> list[schemas.Repo]:
    """Return those named in full, and those of the account's own that a wildcard matches."""
    found = [api.get(f"/repos/{name}", schemas.Repo) for name in settings.named]
    if len(found) < len(settings.repositories):
        reached = api.all_pages("/user/repos", list[schemas.Repo])
        found += [each for each in reached if settings.allows(each.full_name)]
    return list({each.id: each for each in found}.values())
