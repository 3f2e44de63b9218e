"""Commands that get into a preview's machine."""

import os
import shlex
from typing import Annotated, NoReturn

import typer

from previewer.cli.options import P, connect
from previewer.guest import GUEST_HELPER, GUEST_USER

app = typer.Typer()


@app.command("exec")
def execute(
    preview: P, command: Annotated[list[str], typer.Argument(metavar="-- CMD [ARGS]...")]
) -> None:
    """Run a command in a preview's checkout, with its variables. Exits as the command does."""
    from previewer.cli.openssh import command_line, host

    remote = shlex.join(["exec", GUEST_HELPER, "execute", *command])
    _become(command_line("ssh", "-T", host(connect(), preview, GUEST_USER), remote))


@app.command()
def ssh(
    preview: P,
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Be a ProxyCommand: carry SSH on stdin and stdout.")
    ] = False,
) -> None:
    """Open a terminal in a preview's machine."""
    from previewer.cli.openssh import command_line, host, tunnel

    if stdio:
        tunnel(connect(), preview)
    else:
        _become(command_line("ssh", host(connect(), preview, GUEST_USER)))


def _become(line: list[str]) -> NoReturn:
    os.execvp(line[0], line)
