"""Commands for the person who runs the service."""

import os
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from previewer.cli.options import AsJson, Config
from previewer.cli.output import print_json
from previewer.errors import Invalid

app = typer.Typer()
image = typer.Typer(help="Guest images.", no_args_is_help=True)
app.add_typer(image, name="image")


@app.command()
def serve(config: Config = None) -> None:
    """Run the server, and a node for it unless the configuration names one."""
    from previewer import server
    from previewer.cli.logging import log_to_stderr
    from previewer.config.settings import load_settings

    settings = load_settings(config)
    node_command = None
    if settings.node.socket is None:
        _need_root("Starting a node", "Use sudo, or set node.socket to a node that is running.")
        node_command = [sys.executable, "-m", "previewer", "node"]
        node_command += ["--config", str(config)] if config else []
    log_to_stderr("server")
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
    log_to_stderr("node")
    (service.purge if purge else service.run)(settings)


@image.command()
def build(config: Config = None) -> None:
    """Build each guest image that is not cached. Needs root."""
    from previewer.config.settings import load_settings
    from previewer.node.image import build, find_recipes

    settings = load_settings(config)
    _need_root("Building an image")
    for name, recipe in find_recipes(settings.images).items():
        build(settings.cache_dir, lambda line: typer.echo(line, err=True), recipe)
        typer.echo(f"The image {name} is ready in {settings.cache_dir}.", err=True)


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
