"""The command that writes a preview's database to standard output."""

import sys
from typing import Annotated

import typer

from previewer.cli.optional_preview import OnPreview
from previewer.cli.options import P, complete_checkpoint, connect
from previewer.common.errors import PreviewerError, Unavailable
from previewer.common.guest import EXPORT_FAILED
from previewer.common.terminal import plain

TAIL_BYTES = 16 * 1024

app = typer.Typer()


@app.command(cls=OnPreview)
def export(
    preview: P,
    checkpoint: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="CHECKPOINT",
            help="Export this in place of the present data.",
            autocompletion=complete_checkpoint,
        ),
    ] = None,
    database: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="postgres, mariadb, or a SQLite file's path."),
    ] = None,
) -> None:
    """Write a database's dump to standard output.

    By default, it takes the first database service, or else the machine's only SQLite file.
    """
    import httpx

    from previewer.cli.client import preview_path

    asked = {"checkpoint": checkpoint, "database": database}
    query = {name: value for name, value in asked.items() if value is not None}
    client, tail, is_cut = connect(), b"", False
    name = client.preview(preview)["name"]
    try:
        for data in client.stream(f"{preview_path(name)}/export", query):
            sys.stdout.buffer.write(data)
            tail = (tail + data)[-TAIL_BYTES:]
    except httpx.TransportError:
        is_cut = True
    sys.stdout.buffer.flush()
    last_line = tail.rstrip().rpartition(b"\n")[2].decode(errors="replace")
    if last_line.startswith(EXPORT_FAILED):
        reason = plain(last_line.removeprefix(EXPORT_FAILED))
        raise PreviewerError(f"The dump is not whole. {reason}")
    if is_cut:
        raise Unavailable(
            "The connection to the server failed, so the dump is not whole.", "Try again."
        )
