"""Setting up Gitea: a token, a login and webhooks, each made there and recorded in the file."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import tomlkit

from previewer.admin.setup.config_file import read_document, write_private
from previewer.common.config.document import parse_document
from previewer.common.config.forge import SECRET_KEYS
from previewer.common.config.gitea import GiteaSettings
from previewer.common.config.settings import Settings, load_settings
from previewer.common.errors import Invalid, NotFound, Unauthorized
from previewer.server.forges.gitea import installation, schemas
from previewer.server.forges.gitea.api import Api
from previewer.server.forges.gitea.events import EVENTS

Say = Callable[[str], None]


def wanted_table(settings: Settings, url: str | None, patterns: Sequence[str]) -> GiteaSettings:
    """Return the file's address and repositories, with those of the command line added."""
    known = settings.gitea
    url = url or (known.url if known else None)
    patterns = list(dict.fromkeys([*(known.repositories if known else ()), *patterns]))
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
    for name in wanted.named:
        api.get(f"/repos/{name}", schemas.Repo)
    known, keys = settings.gitea, {"url": wanted.url, "repositories": list(wanted.repositories)}
    if known and known.polls and wanted.named != list(wanted.repositories):
        raise Invalid("This server polls, so it takes no wildcard.", "Name each repository.")
    _check_file_names(path, known)
    made = {} if known else {"webhook_secret": secrets.token_hex(32)}
    if isinstance(credentials, str):
        made["token"] = credentials
    elif not (known and _has_working_token(site, known)):
        made["token"] = installation.make_token(api)
    _save(path, keys, made)
    say(f"{path} serves {', '.join(wanted.repositories)}.")
    former_urls = _settle_login(api, path, settings.url, known.client_id if known else None, say)
    if (saved := load_settings(path).gitea) and saved.webhook_secret:
        secret = saved.webhook_secret.get_secret_value()
        hook = partial(
            installation.replace_hook,
            server_url=settings.url,
            secret=secret,
            former_urls=former_urls,
        )
        for pattern in wanted.repositories:
            _make_hook(partial(hook, api), pattern, settings.url, say)


def _check_file_names(path: Path, known: GiteaSettings | None) -> None:
    """Refuse to go on if a secret's file would replace one that is not that secret's."""
    for key in SECRET_KEYS:
        file = _file_for(path, key)
        if file.exists() and file != getattr(known, f"{key}_file", None):
            raise Invalid(f"{file} is in the way of the new {key}.", "Move it, and run this again.")


def _file_for(path: Path, key: str) -> Path:
    return path.with_name(key.replace("_", "-"))


def _has_working_token(site: Api, known: GiteaSettings) -> bool:
    with suppress(Unauthorized):
        token = known.token.get_secret_value() if known.token else ""
        return bool(site.with_token(token).get("/user", schemas.User))
    return False


def _settle_login(
    api: Api, path: Path, server_url: str, client_id: str | None, say: Say
) -> list[str]:
    """Make the OAuth application, or point it at a new URL. Return the URLs that it had."""
    callback = server_url + installation.CALLBACK
    try:
        found = installation.find_application(api, client_id) if client_id else None
        # One that this account does not list is somebody else's to keep.
        if client_id and (found is None or callback in found.redirect_uris):
            return []
        client = installation.make_oauth_client(api, server_url, found.id if found else None)
    except Unauthorized as error:
        say(
            f"Logins are not set up. {error.message} Under Settings, Applications, make an OAuth2 "
            f"application with the redirect URI {callback}, and set gitea.client_id and "
            "gitea.client_secret_file."
        )
        return []
    _save(path, {"client_id": client.client_id}, {"client_secret": client.client_secret})
    say("People can log in through Gitea.")
    return (
        [each.removesuffix(installation.CALLBACK) for each in found.redirect_uris] if found else []
    )


def _make_hook(replace_at: Callable[[str], None], pattern: str, server_url: str, say: Say) -> None:
    why = "Only a webhook of the whole site would cover it."
    try:
        if place := installation.hook_place(pattern):
            replace_at(place)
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
        write_private(file := _file_for(path, key), secret, secret=True)
        table.pop(key, None)
        table[f"{key}_file"] = file.name
    write_private(path, tomlkit.dumps(document))
