"""The command that previews a local checkout."""

from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.options import AsJson, Isolated, connect
from previewer.cli.output import print_preview

app = typer.Typer()


@app.command()
def up(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A git checkout.")] = Path(),
    name: Annotated[str | None, typer.Option(help="Defaults to the folder's name.")] = None,
    isolated: Isolated = False,
    as_json: AsJson = False,
) -> None:
    """Preview a checkout's HEAD, without GitHub. Again with the same name, it redeploys."""
    from previewer.cli.checkout import Checkout
    from previewer.cli.transfer import send_checkout
    from previewer.names import check_name

    checkout, client = Checkout(folder), connect()
    name = check_name(checkout.default_name if name is None else name)
    if checkout.dirty:
        typer.echo(f"Previewing {checkout.sha[:7]}; uncommitted changes are left out.", err=True)
    client.finish(send_checkout(client, checkout, name, isolated=isolated))
    print_preview(client.preview(name), as_json)
