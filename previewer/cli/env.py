"""Commands for the variables of one preview."""

from typing import TYPE_CHECKING, Annotated

import typer

from previewer.cli.optional_preview import OnPreview, OnPreviewWithVariables
from previewer.cli.options import AsJson, P, connect
from previewer.cli.output import note_token_loss, print_json, print_table, say
from previewer.common.errors import PreviewerError

if TYPE_CHECKING:
    from previewer.cli.client import Client, Json

app = typer.Typer(
    help="Manage one preview's own variables. They override those of [env].", no_args_is_help=True
)


@app.command("set", cls=OnPreviewWithVariables)
def set_variables(
    preview: P, variables: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...")]
) -> None:
    """Set variables, and restart the processes.

    They override [env] and secrets. No step runs, so a value that a build uses needs `redeploy`.
    """
    if odd := next((each for each in variables if "=" not in each), None):
        raise typer.BadParameter(f"{odd!r} has no value. Write it as NAME=VALUE.")
    pairs = (each.partition("=") for each in variables)
    _change(preview, {name.strip(): value for name, _, value in pairs}, "Set")


@app.command(cls=OnPreview)
def ls(preview: P, as_json: AsJson = False) -> None:
    """List the variables that were set for this preview."""
    env = connect().get(_path(preview))["env"]
    if as_json:
        return print_json(env)
    return print_table([("NAME", "VALUE"), *sorted(env.items())])


@app.command(cls=OnPreview)
def rm(preview: P, name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Remove a variable, and restart the processes."""
    _change(preview, {name: None}, "Removed")


def send_changes(client: "Client", preview: str, changes: dict[str, str | None]) -> "Json | None":
    """Store the changes, and return the command that restarts the processes, if any run."""
    answer = client.send("PATCH", _path(preview), json={"env": changes})
    command: Json | None = answer.json()["command"]
    return command


def await_restart(client: "Client", command: "Json | None", hint: str) -> str:
    """Wait for that command, and return its outcome in words. `hint` goes with a failure."""
    if command is None:
        return "Nothing runs now, so the next deploy gets the change."
    try:
        client.finish(command)
    except PreviewerError as error:
        raise PreviewerError(error.message, hint) from None
    return "The processes have started with the change."


def _change(preview: str, changes: dict[str, str | None], verb: str) -> None:
    client = connect()
    command = send_changes(client, preview, changes)
    say(f"{verb} {', '.join(changes)}.")
    note_token_loss(client.preview(preview))
    say(await_restart(client, command, "The change is kept. `previewer env` can undo it."))


def _path(preview: str) -> str:
    from previewer.cli.client import preview_path

    return f"{preview_path(preview)}/env"
