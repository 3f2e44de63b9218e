"""Arguments and options that several commands share."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from previewer.errors import Invalid

if TYPE_CHECKING:
    from previewer.cli.client import Client

P_HELP = "A preview's name, or owner/repo#12."
P = Annotated[str, typer.Argument(metavar="P", help=P_HELP)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Isolated = Annotated[
    bool, typer.Option("--isolated", help="Treat it as a stranger's code: give it little network.")
]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The server's configuration.")
]


def connect() -> "Client":
    from previewer.cli.client import Client

    return Client.from_environment()


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Invalid(f"{question} There is no terminal to ask on.", "Pass --yes.")
    typer.confirm(question, abort=True, err=True)


def need_root(what: str, hint: str = "Run it with sudo.") -> None:
    if os.geteuid() != 0:
        raise Invalid(f"{what} needs root, for namespaces, mounts and cgroups.", hint)
