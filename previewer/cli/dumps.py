"""The commands for the operator's dumps."""

from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.options import AsJson, connect
from previewer.cli.output import local_time, print_json, print_table, say
from previewer.cli.waiting import waiting

app = typer.Typer(help="Mask production dumps.", no_args_is_help=True)


@app.command()
def rules(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A dump on the server's host.")],
) -> None:
    """Print a first mask file for a dump. It has the dump's names, and none of its values."""
    asked = {"file": str(file.absolute())}
    with waiting(lambda: "a scratch machine to read the dump's schema"):
        answer = connect().send("POST", "/dumps/rules", json=asked, timeout=None)
    print(answer.json()["rules"], end="")


@app.command()
def ls(as_json: AsJson = False) -> None:
    """Show each dump's state."""
    dumps = connect().get("/dumps")
    if as_json:
        print_json(dumps)
        return
    if not dumps:
        say("The server's file names no dump.")
        return
    rows = [
        (
            each["repository"],
            ": ".join(filter(None, (each["state"], each["progress"]))),
            each["masked_at"] and local_time(each["masked_at"]),
            None if each["rows"] is None else f"{each['rows']:,}",
            each["file"],
        )
        for each in dumps
    ]
    print_table([("REPOSITORY", "STATE", "MASKED", "ROWS", "FILE"), *rows])
    for each in (one for one in dumps if one["error"]):
        say(f"{each['repository']}: {each['error']}")
