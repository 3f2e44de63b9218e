"""Commands that save and bring back a preview's memory and disk."""

from typing import Annotated
from urllib.parse import quote

import typer

from previewer.cli.forecasts import run_forecast_command
from previewer.cli.optional_preview import OnPreview
from previewer.cli.options import (
    AsJson,
    DryRun,
    Expires,
    P,
    Yes,
    complete_checkpoint,
    confirm,
    connect,
)
from previewer.cli.output import local_time, print_json, print_link, print_table, say, short

app = typer.Typer(help="Save and restore a preview's memory and disk.", no_args_is_help=True)

NewName = Annotated[str, typer.Argument(metavar="NAME", help="The checkpoint's name.")]
Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME", help="The checkpoint's name.", autocompletion=complete_checkpoint
    ),
]


@app.command(cls=OnPreview)
def save(preview: P, name: NewName, as_json: AsJson = False) -> None:
    """Save memory and disk in one short pause. Kept until it or the preview is removed."""
    client = connect()
    name = client.command(preview, "checkpoint", name)["name"]
    saved = next(each for each in client.checkpoints(preview) if each["name"] == name)
    if as_json:
        print_json(saved)
    if lost := saved["memory_lost"]:
        say(f"Saved the disk as {name}, but not the memory, so a restore will boot. {lost}")
    elif not as_json:
        say(f"Saved {name}.")


@app.command(cls=OnPreview)
def ls(preview: P, as_json: AsJson = False) -> None:
    """List a preview's checkpoints, oldest first."""
    checkpoints = connect().checkpoints(preview)
    if as_json:
        print_json(checkpoints)
    else:
        rows = [
            (
                each["name"],
                short(each["sha"]),
                local_time(each["created_at"]),
                each["reason"],
                each["kept"] + (" (disk only)" if each["memory_lost"] else ""),
            )
            for each in checkpoints
        ]
        print_table([("NAME", "COMMIT", "TAKEN", "REASON", "KEPT"), *rows])


@app.command(cls=OnPreview)
def restore(
    preview: P, name: Name, yes: Yes = False, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Go back to a checkpoint. What it replaces is saved first, so this can be undone.

    If the saved memory no longer loads, as on another kind of processor, the machine boots from
    the checkpoint's disk.
    """
    client = connect()
    question = None if yes else f"Restore {client.preview(preview)['name']} to {name}?"
    run_forecast_command(
        client, preview, "restore", name, question=question, dry_run=dry_run, as_json=as_json
    )


@app.command(cls=OnPreview)
def link(preview: P, name: Name, expires: Expires = "7d", as_json: AsJson = False) -> None:
    """Print a link to a view of a checkpoint. It is for those who lack write permission."""
    from previewer.cli.client import preview_path

    path = f"{preview_path(preview)}/checkpoints/{quote(name, safe='')}/links"
    print_link(connect().send("POST", path, json={"expires_in": expires}).json(), as_json)


@app.command(cls=OnPreview)
def rm(preview: P, name: Name, yes: Yes = False) -> None:
    """Remove a checkpoint."""
    client = connect()
    shown = client.preview(preview)
    only_copy = (
        "It holds the preview's waiting data. " if shown["data_in"] == name.strip().lower() else ""
    )
    confirm(f"{only_copy}Remove the checkpoint {name} of {shown['name']} for good?", yes)
    client.command(preview, "remove_checkpoint", name)
    say(f"Removed {name}.")
