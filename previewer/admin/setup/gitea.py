"""Setting up Gitea: a token, a login and webhooks, each made there and recorded in the file."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import tomlkit

from previewer.admin.setup.config_file import read_document, write_private
from previewer.common.config.document import parse_document
from previewer.common.config.gitea import GiteaSettings
from previewer.common.config.settings import Settings, load_settings
from previewer.common.errors import Invalid, NotFound, Unauthorized
from previewer.server.forges.gitea import installation, schemas
from previewer.server.forges.gitea.api import Api
from previewer.server.forges.gitea.events import EVENTS

Say = Callable[[str], None]


def wanted_table(settings: Settings, url: str | None, patterns: Sequence[str]) -> GiteaSettings:
    """Return the address and the repositories, from the command line or else from the file."""
    known = settings.gitea
    url = url or (known.url if known else None)
    patterns = patterns or (known.repositories if known else ())
    if not (url and patterns):
        raise Invalid(
            "Setup has to know Gitea's address and the repositories.",
            "Give --gitea-url https://git.example.com --repo 'acme/*'",
        )
    table = {"url": url, "repositories": list(patterns), "token": "-", "webhook_secret": "-"}
    wanted = parse_document(GiteaSettings, tomlkit.dumps(table).encode(), "The command line")
    if known and wanted.web_url != known.web_url:
        raise Invalid(
            f"The file's token belongs to the Gitea at {known.web_url}.",
            "If that has moved, edit gitea.url. For another Gitea, remove [gitea] from the file.",
        )
    return wanted


def connect(
    path: Path, wanted: GiteaSettings, credentials: str | tuple[str, str], say: Say
) -> None:
    """Make what is missing, with a token or with an account and its password, which is not kept."""
    settings, site = load_settings(path), Api(wanted.web_url)
    api = (
        site.with_token(credentials)
        if isinstance(credentials, str)
        else site.with_password(*credentials)
    )
    try:
        api.get("/user", schemas.User)
    except Unauthorized as error:
        hint = "Check them. For an account with a second factor, set PREVIEWER_GITEA_TOKEN."
        raise Unauthorized(f"Gitea refused the credentials. {error.message}", hint) from error
    known, keys = settings.gitea, {"url": wanted.url, "repositories": list(wanted.repositories)}
    kept = known.webhook_secret if known else None
    secret = kept.get_secret_value() if kept else secrets.token_hex(32)
    made = {} if kept else {"webhook_secret": secret}
    if isinstance(credentials, str):
        made["token"] = credentials
    elif not (known and _has_working_token(site, known)):
        made["token"] = installation.make_token(api)
    _save(path, keys, made)
    say(f"The token is beside {path}.")
    if not (known and known.client_id):
        _make_login(api, path, settings.url, say)
    for pattern in wanted.repositories:
        _make_hook(api, pattern, settings.url, secret, say)


def _has_working_token(site: Api, known: GiteaSettings) -> bool:
    with suppress(Unauthorized):
        token = known.token.get_secret_value() if known.token else ""
        return bool(site.with_token(token).get("/user", schemas.User))
    return False


def _make_login(api: Api, path: Path, server_url: str, say: Say) -> None:
    try:
        client = installation.make_oauth_client(api, server_url)
    except Unauthorized as error:
        say(
            f"Nobody can log in yet. {error.message} Under Settings, Applications, make an OAuth2 "
            f"application with the redirect URI {server_url}/login/callback, and set "
            "gitea.client_id and gitea.client_secret_file."
        )
        return
    _save(path, {"client_id": client.client_id}, {"client_secret": client.client_secret})
    say("People can log in through Gitea.")


def _make_hook(api: Api, pattern: str, server_url: str, secret: str, say: Say) -> None:
    why = "Only a webhook of the whole site would cover it."
    try:
        if place := installation.hook_place(pattern):
            installation.replace_hook(api, place, server_url, secret)
            say(f"{pattern} has its webhook.")
            return
    except (Unauthorized, NotFound) as error:
        why = error.message
    say(
        f"{pattern} got no webhook. {why} Have its owner add one for {server_url}/webhook, with "
        f"the secret that gitea.webhook_secret_file names, and the events "
        f"{', '.join(EVENTS.values())}."
    )


def _save(path: Path, keys: Mapping[str, object], made: Mapping[str, str]) -> None:
    document = read_document(path)
    table = document.setdefault("gitea", {})
    table.update(keys)
    for key, secret in made.items():
        write_private(path.with_name(name := key.replace("_", "-")), secret)
        table.pop(key, None)
        table[f"{key}_file"] = name
    write_private(path, tomlkit.dumps(document))
