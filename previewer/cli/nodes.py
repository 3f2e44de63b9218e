"""Commands that run a node, and list those of a fleet."""

import sys
from typing import Annotated

import typer

from previewer.cli.options import AsJson, Config, Yes, confirm, connect, need_root
from previewer.cli.output import print_error, print_json, print_table, say
from previewer.common.errors import Unsupported

app = typer.Typer()


@app.command()
def node(
    config: Config = None,
    purge: Annotated[
        bool,
        typer.Option(
            "--purge", help="Instead, destroy every machine and snapshot. On a terminal, it asks."
        ),
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Instead, see whether it could run, and change nothing.")
    ] = False,
    park: Annotated[
        bool,
        typer.Option("--park", help="Instead, have the running node put all machines to sleep."),
    ] = False,
    unmount: Annotated[
        bool, typer.Option("--unmount", help="Instead, end every machine, and keep its disk.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Run the node, which owns the machines. Needs root.

    It exits with 78 if this host cannot run machines.
    """
    from previewer.admin.parking import park_machines
    from previewer.cli.logging import log_to_stderr
    from previewer.common.config.settings import load_settings
    from previewer.node import service

    if purge + check + park + unmount > 1:
        raise typer.BadParameter("give only one of --purge, --check, --park and --unmount.")
    settings = load_settings(config)
    need_root("The node")
    # A script has nobody to ask, and says what it means by the option itself.
    if purge and sys.stdin.isatty():
        confirm(f"Delete every machine and checkpoint in {settings.node_dir} for good?", yes)
    log_to_stderr("node", settings.log_format)
    try:
        if purge or unmount:
            service.release(settings, purge=purge)
        elif check:
            service.check(settings)
        elif park:
            park_machines(settings)
        else:
            service.run(settings)
    except Unsupported as error:
        print_error(error)
        raise typer.Exit(error.exit_status) from error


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
        for notice in filter(None, (each["notice"] for each in listed)):
            say(notice)
