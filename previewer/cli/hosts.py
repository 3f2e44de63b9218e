"""Commands that set a host up to run previewer."""

from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.options import Config
from previewer.cli.output import say
from previewer.errors import Invalid

app = typer.Typer()
host = typer.Typer(help="Servers that run previewer.", no_args_is_help=True)
app.add_typer(host, name="host")

SshConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", exists=True, help="In place of ~/.ssh/config.")
]


@app.command()
def setup(
    url: Annotated[str | None, typer.Option(help="The server's public URL.")] = None,
    preview_domain: Annotated[str | None, typer.Option(help="Previews are NAME.DOMAIN.")] = None,
    org: Annotated[str | None, typer.Option(help="The App's owner. By default, you.")] = None,
    api_url: Annotated[str, typer.Option(help="For Enterprise Server.")] = "https://api.github.com",
    target: Annotated[
        str | None, typer.Option("--host", metavar="USER@HOST", help="Also run `host install`.")
    ] = None,
    config: Config = None,
) -> None:
    """Make the GitHub App, write the configuration, and check that a webhook arrives."""
    from previewer.config.settings import config_path, load_settings
    from previewer.operate import setup

    path = config_path(config)
    settings = setup.write_addresses(path, url, preview_domain)
    if settings.github is None:
        setup.create_app(path, settings.url, api_url.rstrip("/"), org, say)
    if not ((github := load_settings(path).github) and github.app_id):
        raise Invalid(f"{path} has a token for GitHub.", "To use an App, remove [github] from it.")
    if target:
        install(target, path)
    setup.await_webhook(settings.url, github, say)


@host.command()
def install(
    target: Annotated[str | None, typer.Argument(metavar="[USER@HOST]")] = None,
    config: Config = None,
    ssh_config: SshConfig = None,
    join: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Make it a node of the fleet, at this private address."
        ),
    ] = None,
) -> None:
    """Install or upgrade previewer on a Debian or Ubuntu host, with HTTPS. By default, this one."""
    from previewer.config.settings import config_path, load_settings
    from previewer.operate.install import install

    settings = load_settings(config)
    changed = install(settings, config_path(config), target, ssh_config, join, say)
    outcome = f"{join} is a node of the fleet" if join else f"previewer is at {settings.url}"
    typer.echo(f"{outcome}. Tasks that changed something: {changed}.")
