"""Commands that run a node, and list those of a fleet."""

from typing import Annotated

import typer

from previewer.cli.options import AsJson, Config, connect, need_root
from previewer.cli.output import print_json, print_table

app = typer.Typer()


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
    need_root("The node")
    log_to_stderr("node", settings.log_format)
    (service.purge if purge else service.run)(settings)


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
