"""The command that makes an empty machine."""

from typing import Annotated

import typer

from previewer.cli.options import AsJson, Isolated, connect
from previewer.cli.output import print_preview

app = typer.Typer()


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    isolated: Isolated = False,
    as_json: AsJson = False,
) -> None:
    """Make an empty machine, for `cp` and `exec`. An isolated one starts with no network."""
    client = connect()
    client.finish(
        client.send("POST", "/previews", json={"name": name, "isolated": isolated}).json()
    )
    print_preview(client.preview(name), as_json)
