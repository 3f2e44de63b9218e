"""Commands that show and change previews."""

import sys
import time
from typing import Annotated

import typer

from previewer.cli import builders
from previewer.cli.forecasts import print_forecast, run_forecast_command
from previewer.cli.maker_link import with_maker_link
from previewer.cli.optional_preview import OnPreview, OnPreviewOrProcess
from previewer.cli.options import AsJson, DryRun, P, Yes, complete_checkpoint, confirm, connect
from previewer.cli.output import (
    local_date,
    local_time,
    print_json,
    print_preview,
    print_table,
    say,
    short,
    source,
    state,
)
from previewer.common.errors import Conflict
from previewer.common.names import is_builder_name

app = typer.Typer()


@app.command()
def ls(
    closed: Annotated[
        bool, typer.Option("--closed", help="List the closed ones whose data waits.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the previews."""
    previews = connect().get("/previews?closed=true" if closed else "/previews")
    if as_json:
        print_json(previews)
    elif not previews and closed:
        say("No closed preview's data waits.")
    elif not previews:
        say("There are no previews. Open a pull request, or run `previewer up`.")
    elif closed:
        waiting = [
            (p["name"], source(p), local_time(p["closed_at"]), local_time(p["data_until"]))
            for p in previews
        ]
        print_table([("NAME", "SOURCE", "CLOSED", "DATA UNTIL"), *waiting])
    else:
        rows = [
            (
                *(p["name"], state(p), short(p["sha"]), source(p), p["runtime"], p["url"]),
                *(local_date(p["expires_at"]), local_date(p["deletes_at"])),
            )
            for p in previews
        ]
        heads = ("NAME", "STATE", "SERVING", "SOURCE", "RUNTIME", "URL", "EXPIRES", "DATA UNTIL")
        print_table([heads, *rows])


@app.command(cls=OnPreview)
def show(preview: P, as_json: AsJson = False) -> None:
    """Show one preview, or a builder."""
    if is_builder_name(preview):
        return builders.show(connect(), preview, as_json)
    return print_preview(connect().preview(preview), as_json, in_full=True)


@app.command(cls=OnPreview)
def logs(
    preview: P,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
    process: Annotated[
        str | None,
        typer.Option("--process", "-p", metavar="NAME", help="Print only this one's output."),
    ] = None,
) -> None:
    """Print the last deploy's log, then the processes' output.

    Given a builder's name, it prints the log of its last build.
    """
    client, printed = connect(), None
    if is_builder_name(preview):
        if process:
            raise typer.BadParameter("a builder runs no processes.", param_hint="--process")
        builders.logs(client, preview, follow=follow)
        return
    while True:
        if process:
            with client.waiting(preview, "its deploy"):
                while client.preview(preview)["state"] == "deploying":
                    time.sleep(0.5)
        deploy = client.preview(preview)["deploy"]
        if deploy and deploy["id"] != printed and not process:
            printed = deploy["id"]
            with client.waiting(preview, "its deploy") as note_output:
                client.copy_log(printed, sys.stdout.buffer, follow=follow, on_output=note_output)
        now = client.preview(preview)["state"]
        if now == "running" or (process and now == "asleep"):
            client.copy_output(preview, process, sys.stdout.buffer, follow=follow)
        elif process and not follow:
            raise Conflict(f"No process runs, as its state is {now}.", "`logs` alone may say why.")
        if not follow:
            return
        time.sleep(1)


@app.command(cls=OnPreview)
def redeploy(preview: P, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Deploy the newest commit again, running every step but `seed`."""
    run_forecast_command(
        connect(), preview, "redeploy", question=None, dry_run=dry_run, as_json=as_json
    )


@app.command(cls=OnPreview)
def reset(preview: P, yes: Yes = False, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Deploy the newest commit on a newly seeded database.

    The old data becomes a checkpoint. Given a builder's name, it builds a base from nothing.
    """
    client = connect()
    if is_builder_name(preview):
        return builders.reset(client, preview, yes=yes, dry_run=dry_run, as_json=as_json)
    question = None if yes else f"Reset {client.preview(preview)['name']}?"
    return run_forecast_command(
        client, preview, "reset", question=question, dry_run=dry_run, as_json=as_json
    )


@app.command(cls=OnPreviewOrProcess)
def restart(
    preview: P,
    process: Annotated[
        str | None, typer.Argument(metavar="[PROCESS]", help="Leave the others running.")
    ] = None,
) -> None:
    """Restart a preview's processes, and wait until they are healthy."""
    name = connect().command(preview, "restart", process)["preview"]
    say(f"Restarted {process or 'the processes'} of {name}.")


@app.command(cls=OnPreview)
def sleep(preview: P, as_json: AsJson = False) -> None:
    """Save a preview's machine and end its process. The next request wakes it."""
    client = connect()
    print_preview(client.preview(client.command(preview, "sleep")["preview"]), as_json)


@app.command(cls=OnPreview)
def wake(preview: P, as_json: AsJson = False) -> None:
    """Wake a preview, or bring back an expired one with its data."""
    client = connect()
    print_preview(client.preview(client.command(preview, "wake")["preview"]), as_json)


@app.command(cls=OnPreview)
def keep(
    preview: P,
    off: Annotated[bool, typer.Option("--off", help="Let it expire again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Exempt a preview from expiry. One that has expired is brought back.

    Once its pull request closes, its data waits for the server's `limits.expire_after`.
    """
    from previewer.cli.client import preview_path

    client = connect()
    if not off and state(client.preview(preview)) == "expired":
        client.command(preview, "wake")
    changed = client.send("PATCH", preview_path(preview), json={"kept": not off})
    print_preview(changed.json(), as_json)


@app.command(cls=OnPreview)
def clone(
    preview: P,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The copy's name.")],
    checkpoint: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="CHECKPOINT",
            help="Copy this checkpoint, and not the present state.",
            autocompletion=complete_checkpoint,
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy a preview, with its data, to a URL of its own.

    The copy has the original's trust, access rules and variables. It gets neither the checkpoints
    nor the secrets that were set for the original alone.
    """
    client = connect()
    start = {} if checkpoint is None else {"checkpoint": checkpoint}
    name = client.command(preview, "clone", name, **start)["name"]
    print_preview(with_maker_link(client, client.await_deploy(name)), as_json)


@app.command(cls=OnPreview)
def rm(preview: P, yes: Yes = False, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Remove a preview for good, with its data and checkpoints.

    Given a builder's name, it removes the builder and its bases.
    """
    from previewer.cli.client import preview_path

    client = connect()
    if is_builder_name(preview):
        return builders.remove(client, preview, yes=yes, dry_run=dry_run, as_json=as_json)
    name = client.preview(preview)["name"]
    forecast = client.forecast(name, "remove")
    if dry_run:
        return print_forecast(forecast, as_json)
    confirm(f"{forecast['message']}\nRemove {name}?", yes)
    client.send("DELETE", preview_path(name))
    return print_json({"name": name, "data": "deleted"}) if as_json else say(f"Removed {name}.")
