"""The command that makes an empty machine."""

from typing import Annotated

import typer

from previewer.cli.maker_link import with_maker_link
from previewer.cli.options import AsJson, Isolated, Public, connect
from previewer.cli.output import print_preview

app = typer.Typer()


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    isolated: Isolated = False,
    public: Public = False,
    as_json: AsJson = False,
) -> None:
    """Make an empty machine, for `cp` and `exec`. An isolated one starts with no network."""
    client = connect()
    asked = {"name": name, "isolated": isolated, "public": public}
    client.finish(client.send("POST", "/previews", json=asked).json())
    print_preview(with_maker_link(client, client.preview(name)), as_json)
