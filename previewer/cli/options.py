"""Arguments and options that several commands share."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from previewer.common.errors import Invalid, PreviewerError

if TYPE_CHECKING:
    from previewer.cli.client import Client


ForgeChoice = Literal["github", "gitea"]


def complete_preview() -> list[str]:
    with suppress(PreviewerError):
        return [each["name"] for each in connect().get("/previews")]
    return []


def complete_checkpoint(ctx: typer.Context) -> list[str]:
    # While an option's value is being typed, the arguments have not been given their places.
    if preview := ctx.params.get("preview") or next(iter(ctx.args), None):
        with suppress(PreviewerError):
            return [each["name"] for each in connect().checkpoints(preview)]
    return []


PREVIEW = typer.Argument(
    metavar="P",
    help="A preview's name, or owner/repo#12. A checkout with one preview needs none.",
    autocompletion=complete_preview,
)
P = Annotated[str, PREVIEW]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what it would do to the data.")]
Expires = Annotated[str, typer.Option(metavar="TIME", help="Up to 90d.")]
Isolated = Annotated[
    bool,
    typer.Option(
        "--isolated",
        help="Give it no secret's value and little network. Under emulation, it still runs with "
        "no security boundary.",
    ),
]
Public = Annotated[bool, typer.Option("--public", help="Let anyone open it, with no login.")]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The server's configuration.")
]


def connect() -> "Client":
    from previewer.cli.client import Client

    return Client.from_environment()


def split_words(given: list[str] | None) -> list[str]:
    """Return the lowercase words of a list, written with commas, spaces or a repeated option."""
    return ",".join(given or ()).replace(",", " ").lower().split()


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Invalid(f"{question} There is no terminal to ask on.", "Pass --yes.")
    typer.confirm(question, abort=True, err=True)


def need_root(what: str, hint: str = "Run it with sudo.") -> None:
    if os.geteuid() != 0:
        raise Invalid(f"{what} needs root, for namespaces, mounts and cgroups.", hint)
