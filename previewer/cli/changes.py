"""The command that shows which pages a preview's commit has changed."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import typer

from previewer.cli.optional_preview import OnPreview
from previewer.cli.options import AsJson, P, connect
from previewer.cli.output import print_json, short
from previewer.common.errors import PreviewerError
from previewer.common.terminal import plain

if TYPE_CHECKING:
    from previewer.cli.client import Client

app = typer.Typer()

Json = dict[str, Any]


@app.command(cls=OnPreview)
def changes(preview: P, as_json: AsJson = False) -> None:
    """Show which pages a preview's commit has changed.

    It waits for the review that follows each deploy.
    """
    found = await_review(connect(), preview)
    if as_json:
        print_json(found)
    lines = describe(found)  # with --json too, since a review that failed is an error
    if not as_json:
        typer.echo("\n".join(lines))


def await_review(client: "Client", preview: str) -> Json:
    from previewer.cli.client import preview_path

    with client.waiting(preview, "the review, which runs once builds and memory allow"):
        while True:
            # During a deploy, the review on record is about to be replaced.
            if client.preview(preview)["state"] != "deploying":
                found: Json = client.get(f"{preview_path(preview)}/changes")
                if found["status"] != "pending":
                    return found
            time.sleep(0.5)


def describe(found: Json) -> list[str]:
    if found["error"]:
        raise PreviewerError(f"{found['summary']} {plain(found['error'])}")
    return [plain(line).replace("\n", " ") for line in _lines(found)]


def _lines(found: Json) -> Iterator[str]:
    if found["status"] == "skipped":
        yield found["summary"]
        return
    yield f"From {short(found['sha_before'])} to {short(found['sha_after'])}. {found['summary']}"
    for page in (each for each in found["pages"] if each["change"] != "same"):
        yield f"{page['change']}: {page['path']}" + (
            f" as {page['login']}" if page["login"] else ""
        )
        for line in filter(None, (page["note"], *page["problems"], *page["diff"])):
            yield f"  {line}"
    for gap in found["not_covered"]:
        yield f"Not covered: {gap}"
    yield f"Before and after: {found['url']}"
