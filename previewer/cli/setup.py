"""The command that connects a server to its code host."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.hosts import install
from previewer.cli.options import Config, ForgeChoice
from previewer.cli.output import say
from previewer.common.errors import Invalid

DOMAIN_TRIES = 3

app = typer.Typer()


@app.command()
def setup(
    url: Annotated[str | None, typer.Option(help="The server's public URL.")] = None,
    preview_domain: Annotated[str | None, typer.Option(help="Previews are NAME.DOMAIN.")] = None,
    isolated_domain: Annotated[
        str | None,
        typer.Option(help="A separately registered domain for forks, which are refused without."),
    ] = None,
    forge: Annotated[
        ForgeChoice | None, typer.Option(help="The code host. By default the file's, or GitHub.")
    ] = None,
    org: Annotated[
        str | None,
        typer.Option(help="The organisation. On GitHub it owns the App; by default, you do."),
    ] = None,
    api_url: Annotated[str, typer.Option(help="For Enterprise Server.")] = "https://api.github.com",
    gitea_url: Annotated[str | None, typer.Option(help="Gitea's address.")] = None,
    repositories: Annotated[
        list[str] | None,
        typer.Option("--repo", metavar="OWNER/REPO", help="One to serve on Gitea, or OWNER/*."),
    ] = None,
    target: Annotated[
        str | None, typer.Option("--host", metavar="USER@HOST", help="Also run `host install`.")
    ] = None,
    config: Config = None,
) -> None:
    """Connect a server to GitHub or Gitea.

    It writes the configuration, and makes the App on GitHub, or a token, a login and webhooks on
    Gitea.
    """
    from previewer.admin.backup.password import Password
    from previewer.admin.host_password import make_password
    from previewer.admin.setup import github
    from previewer.admin.setup.config_file import write_addresses
    from previewer.common.config.settings import config_path, load_settings

    path = config_path(config)
    settings = write_addresses(path, url, preview_domain, isolated_domain)
    known = settings.forge.table if settings.forge else None
    chosen = forge or ("gitea" if gitea_url else known or "github")
    if known not in (None, chosen):
        raise Invalid(f"{path} has [{known}], and a server has one code host.", "Use another file.")
    if chosen == "github" and (gitea_url or repositories):
        raise Invalid("--gitea-url and --repo are only for Gitea.", "Add --forge gitea.")
    _settle_fork_domain(path)
    if chosen == "gitea":
        _connect_gitea(path, gitea_url, repositories or ([f"{org}/*"] if org else []))
    elif known is None:
        github.create_app(path, settings.url, api_url.rstrip("/"), org, say)
    if (table := load_settings(path).github) and not table.app_id:
        raise Invalid(f"{path} has a token for GitHub.", "To use an App, remove [github] from it.")
    if target:
        install(target, path)
    else:  # `host install` would first ask whether the host has a password
        make_password(Password.of(settings, path), say)
        say("Start or restart the server with this file.")
    if table:
        github.await_webhook(settings.url, table, say)
    else:
        _examine_code_host(path)


def _connect_gitea(path: Path, url: str | None, repositories: list[str]) -> None:
    from previewer.admin.setup import gitea
    from previewer.common.config.settings import load_settings

    wanted = gitea.wanted_table(load_settings(path), url, repositories)
    if token := os.environ.get("PREVIEWER_GITEA_TOKEN", "").strip():
        gitea.connect(path, wanted, token, say)
        return
    say(
        "previewer needs an account of its own on Gitea, which is an owner of the organisation or "
        "an admin of each repository. Its password is used now, and is not kept."
    )
    login = typer.prompt("Account", "previewer", err=True).strip()
    gitea.connect(path, wanted, (login, typer.prompt("Password", hide_input=True, err=True)), say)


def _examine_code_host(path: Path) -> None:
    from previewer.admin.doctor import examine_code_host
    from previewer.common.config.settings import load_settings

    findings = list(examine_code_host(load_settings(path)))
    for each in findings:
        say(f"{each.check}: {each.detail}. {each.remedy or ''}".strip())
    if any(each.status == "fail" for each in findings):
        raise Invalid("The file is written, and a check has failed.", "Mend it as shown above.")
    say("Open a pull request.")


def _settle_fork_domain(path: Path) -> None:
    """Ask for forks' domain if the file needs one. With no answer, say that forks are refused."""
    from previewer.admin.setup.config_file import write_addresses
    from previewer.common.config.domains import fork_domain_fault, fork_domain_remedy
    from previewer.common.config.settings import load_settings

    if not (fault := fork_domain_fault(settings := load_settings(path))):
        return
    if sys.stdin.isatty():
        say(
            "Forks' previews run strangers' scripts, so they need a separately registered domain, "
            f"with a wildcard record for this server. Answer {settings.preview_domain} to accept "
            "that they can set other previews' cookies, or nothing to give forks no preview."
        )
        for _ in range(DOMAIN_TRIES):
            answer = typer.prompt("Domain for forks", "", show_default=False, err=True).strip()
            if not answer:
                break
            try:
                write_addresses(path, None, None, answer)
                return
            except Invalid as error:
                say(str(error))
    say(f"Forks get no preview, as {fault}. {fork_domain_remedy(settings)}")
