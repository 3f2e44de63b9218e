"""Commands that get into a preview's machine."""

import os
import posixpath
import re
import shlex
from typing import Annotated, NoReturn

import typer

from previewer.cli.options import P_HELP, P, connect
from previewer.errors import Invalid
from previewer.guest import GUEST_CHECKOUT, GUEST_HELPER, GUEST_USER

app = typer.Typer()

_REMOTE = re.compile(r"([\w-]+|[\w.-]+/[\w.-]+#\d+):(.*)", re.DOTALL)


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
    preview: Annotated[str | None, typer.Argument(metavar="P", help=P_HELP)] = None,
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Be a ProxyCommand: carry SSH on stdin and stdout.")
    ] = False,
    config: Annotated[
        bool, typer.Option("--config", help="Print lines for ~/.ssh/config: `ssh NAME.previewer`.")
    ] = False,
) -> None:
    """Open a terminal in a preview's machine."""
    from previewer.cli import openssh

    if config:
        typer.echo(openssh.config_stanza())
    elif preview is None:
        raise typer.BadParameter("name a preview, or pass --config.", param_hint="P")
    elif stdio:
        openssh.tunnel(connect(), preview)
    else:
        _become(openssh.command_line("ssh", openssh.host(connect(), preview, GUEST_USER)))


@app.command()
def cp(source: str, target: str) -> None:
    """Copy a file or folder to or from a preview. Write its side as P:PATH, from the checkout."""
    from previewer.cli.openssh import command_line, host

    remote = [_REMOTE.fullmatch(each) for each in (source, target)]
    if sum(map(bool, remote)) != 1:
        raise Invalid(
            "Exactly one side must be in a preview.",
            "Write it as P:PATH, and put ./ before a local path that holds a colon.",
        )
    paths = []
    for match, local in zip(remote, (source, target), strict=True):
        if match:
            login = host(connect(), match[1], GUEST_USER)
            paths.append(f"{login}:{posixpath.join(GUEST_CHECKOUT, match[2])}")
        else:
            paths.append(posixpath.join(".", local))
    _become(command_line("scp", "-r", *paths))


def _become(line: list[str]) -> NoReturn:
    os.execvp(line[0], line)
