"""The command that lists reviewers' bug reports."""

import textwrap

import typer

from previewer.cli.optional_preview import OnPreview
from previewer.cli.options import AsJson, P, connect
from previewer.cli.output import local_time, print_json, say, short
from previewer.common.terminal import plain

app = typer.Typer()


@app.command(cls=OnPreview)
def reports(preview: P, as_json: AsJson = False) -> None:
    """List a preview's bug reports, each with its link."""
    from previewer.cli.client import preview_path

    found = connect().get(f"{preview_path(preview)}/reports")
    if as_json:
        print_json(found)
        return
    if not found:
        say("Nobody has reported a bug.")
    for each in found:
        place = f"{each['host'] or ''}{each['path']}"
        window = f", in a window of {each['window']}" if each["window"] else ""
        lines = [
            f"{local_time(each['created_at'])}  {each['author']}",
            f"Seen at {place}, on {short(each['sha'])}{window}.",
            f"Open it: {each['link']}" if each["link"] else "It has no checkpoint.",
            textwrap.indent(each["text"], "    "),
        ]
        typer.echo(plain("\n".join(lines)) + "\n")
