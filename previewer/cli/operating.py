"""Commands for the person who runs the service."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.options import AsJson, Config, connect
from previewer.cli.output import print_json, print_table
from previewer.errors import Invalid

app = typer.Typer()
image = typer.Typer(help="Guest images.", no_args_is_help=True)
app.add_typer(image, name="image")
host = typer.Typer(help="Servers that run previewer.", no_args_is_help=True)
app.add_typer(host, name="host")

Backup = Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)]
SshConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", exists=True, help="In place of ~/.ssh/config.")
]


@app.command()
def serve(config: Config = None) -> None:
    """Run the server, and a node for it unless the configuration names one."""
    from previewer import server
    from previewer.cli.logging import log_to_stderr
    from previewer.config.settings import load_settings

    settings = load_settings(config)
    node_command = None
    if settings.node.socket is None and settings.fleet is None:
        _need_root("Starting a node", "Use sudo, or set node.socket to a node that is running.")
        node_command = [sys.executable, "-m", "previewer", "node"]
        node_command += ["--config", str(config)] if config else []
    log_to_stderr("server", settings.log_format)
    server.run(settings, node_command)


@app.command()
def node(
    config: Config = None,
    purge: Annotated[
        bool, typer.Option("--purge", help="Instead, destroy every machine and snapshot.")
    ] = False,
) -> None:
    """Run the node, which owns the machines. Needs root."""
    from previewer.cli.logging import log_to_stderr
    from previewer.config.settings import load_settings
    from previewer.node import service

    settings = load_settings(config)
    _need_root("The node")
    log_to_stderr("node", settings.log_format)
    (service.purge if purge else service.run)(settings)


@image.command()
def build(config: Config = None) -> None:
    """Build each guest image that is not cached. Needs root."""
    from previewer.config.settings import load_settings
    from previewer.node.images.builder import build
    from previewer.node.images.recipes import find_recipes

    settings = load_settings(config)
    _need_root("Building an image")
    for name, recipe in find_recipes(settings.images).items():
        build(settings.cache_dir, _say, recipe)
        typer.echo(f"The image {name} is ready in {settings.cache_dir}.", err=True)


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
        setup.create_app(path, settings.url, api_url.rstrip("/"), org, _say)
    if not ((github := load_settings(path).github) and github.app_id):
        raise Invalid(f"{path} has a token for GitHub.", "To use an App, remove [github] from it.")
    if target:
        install(target, path)
    setup.await_webhook(settings.url, github, _say)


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
    changed = install(settings, config_path(config), target, ssh_config, join, _say)
    outcome = f"{join} is a node of the fleet" if join else f"previewer is at {settings.url}"
    typer.echo(f"{outcome}. Tasks that changed something: {changed}.")


@app.command()
def nodes(as_json: AsJson = False) -> None:
    """List the fleet's nodes."""
    listed = connect().get("/nodes")
    if as_json:
        print_json(listed)
    else:
        keys = ("name", "state", "runtime", "machines", "address")
        print_table(
            [[key.upper() for key in keys], *([each[key] for key in keys] for each in listed)]
        )


@app.command()
def backup(folder: Backup, config: Config = None) -> None:
    """Copy the database, keys, previews and checkpoints to a folder, as they run. Needs root."""
    from previewer.config.settings import load_settings
    from previewer.node.storage.pool import Pool
    from previewer.operate.backup import back_up

    settings = load_settings(config)
    _need_root("A backup")
    with _disk_faults():
        manifest = back_up(settings, Pool(settings.node_dir), folder, _say)
    typer.echo(f"{folder} holds {manifest.previews} previews, and every secret. Keep it private.")


@app.command()
def recover(folder: Backup, config: Config = None) -> None:
    """Put a backup on a host that has no previews, while its server and node are stopped."""
    from previewer.config.settings import load_settings
    from previewer.node.service import claimed
    from previewer.node.storage.pool import Pool
    from previewer.operate.backup import recover
    from previewer.server import only_server

    settings = load_settings(config)
    _need_root("Recovering")
    with _disk_faults(), only_server(settings.state_dir), claimed(settings) as node_dir:
        (pool := Pool(node_dir)).open()
        manifest = recover(settings, pool, folder, _say)
    typer.echo(f"Recovered the state of {manifest.created_at:%F %R} UTC. Start previewer now.")


@app.command()
def doctor(config: Config = None, as_json: AsJson = False) -> None:
    """Check this host and the configuration, and say how to mend what is wrong."""
    from previewer.config.settings import load_settings
    from previewer.node.host import missing_programs
    from previewer.operate.doctor import examine

    findings = examine(load_settings(config), missing_programs())
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        colours = {"ok": "green", "warn": "yellow", "fail": "red"}
        for finding in findings:
            verdict = typer.style(finding.status.ljust(4), fg=colours[finding.status])
            typer.echo(f"{verdict}  {finding.check}: {finding.detail}")
            if finding.remedy:
                typer.echo(f"      {finding.remedy}")
    if any(finding.status == "fail" for finding in findings):
        raise typer.Exit(1)


def _need_root(what: str, hint: str = "Run it with sudo.") -> None:
    if os.geteuid() != 0:
        raise Invalid(f"{what} needs root, for namespaces, mounts and cgroups.", hint)


def _say(line: str) -> None:
    typer.echo(line, err=True)


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(
            f"{error}.", "Check the folder and its free space, then try again."
        ) from error
