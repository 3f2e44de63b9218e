"""Commands for machines and snapshots that the database has never heard of."""

from typing import Annotated
from urllib.parse import quote

import typer

from previewer.cli.options import AsJson, Yes, confirm, connect
from previewer.cli.output import local_time, print_json, print_preview, print_table, say, short

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="As `previewer orphans` lists it.")]


@app.callback(invoke_without_command=True)
def ls(context: typer.Context, as_json: AsJson = False) -> None:
    """List the machines and snapshots that no record claims. They are kept until you act."""
    if context.invoked_subcommand:
        return
    orphans = connect().get("/orphans")
    if as_json:
        print_json(orphans)
    elif not orphans:
        say("There are no orphans.")
    else:
        rows = [
            (e["id"], e["kind"], e["name"], short(e["sha"]), e["at"] and local_time(e["at"]))
            for e in orphans
        ]
        print_table([("ID", "KIND", "WAS", "COMMIT", "LAST USED"), *rows])
        say("If the database was lost, putting it back claims them all again.")


@app.command()
def adopt(
    id: Id,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new preview's name.")],
    as_json: AsJson = False,
) -> None:
    """Make a preview of an orphan. It is isolated and private, with no egress."""
    client = connect()
    client.finish(
        client.send("POST", f"/orphans/{quote(id, safe='')}/adoption", json={"name": name}).json()
    )
    print_preview(client.preview(name), as_json)


@app.command()
def rm(id: Id, yes: Yes = False) -> None:
    """Delete an orphan, with its data."""
    confirm(f"Delete the orphan {id} and its data?", yes)
    connect().send("DELETE", f"/orphans/{quote(id, safe='')}")
    say(f"Removed {id}.")
