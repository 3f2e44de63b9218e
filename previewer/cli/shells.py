"""Commands that get into a preview's machine."""

import os
import posixpath
import re
from typing import Annotated, NoReturn

import typer

from previewer.cli.optional_preview import OnPreview, OnPreviewWithCommand, preview_here
from previewer.cli.options import PREVIEW, P, connect
from previewer.common.errors import Invalid, NotFound
from previewer.common.guest import GUEST_CHECKOUT, GUEST_HELPER

app = typer.Typer()

_REMOTE = re.compile(r"([\w-]+|[\w.-]+/[\w.-]+#\d+):(.*)", re.DOTALL)


@app.command("exec", cls=OnPreviewWithCommand)
def execute(
    preview: P, command: Annotated[list[str], typer.Argument(metavar="-- CMD [ARGS]...")]
) -> None:
    """Run a command in a preview's checkout, with its variables. Exits as the command does."""
    _execute(preview, *command)


@app.command(cls=OnPreview)
def run(preview: P, process: Annotated[str, typer.Argument(metavar="PROCESS")]) -> None:
    """Run a process that has a schedule, now. Exits as the process does."""
    found = connect().preview(preview)
    scheduled = [name for name, schedule in found["processes"].items() if schedule]
    if process not in scheduled:
        raise NotFound(
            f"{found['name']} has no process {process} with a schedule.",
            f"It has {', '.join(scheduled) or 'none'}. `previewer exec` runs any command.",
        )
    _execute(preview, GUEST_HELPER, "run_job", process)


@app.command(cls=OnPreview)
def forward(
    preview: P,
    ports: Annotated[
        str, typer.Argument(metavar="[LOCAL:]PORT", help="PORT may be a service's name.")
    ],
) -> None:
    """Reach a port of a preview's machine from this computer. Prints how to connect."""
    from previewer.cli import forwarding

    (asked, remote), client = forwarding.parse_ports(ports), connect()
    found, local = client.preview(preview), forwarding.choose_port(asked, remote)
    address = forwarding.address_of(found["services"], local, remote)
    forwarding.forward(client, found["name"], local, remote, address)


@app.command()
def ssh(
    preview: Annotated[str | None, PREVIEW] = None,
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
    elif (preview := preview_here() if preview is None else preview) is None:
        raise typer.BadParameter("name a preview, or pass --config.", param_hint="P")
    elif stdio:
        openssh.tunnel(connect(), preview)
    else:
        _replace_process(openssh.command_line("ssh", openssh.host(connect(), preview)))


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
            login = host(connect(), match[1])
            paths.append(f"{login}:{posixpath.join(GUEST_CHECKOUT, match[2])}")
        else:
            paths.append(posixpath.join(".", local))
    _replace_process(command_line("scp", "-r", *paths))


def _execute(preview: str, *command: str) -> NoReturn:
    from previewer.cli.openssh import execution

    _replace_process(execution(connect(), preview, *command))


def _replace_process(line: list[str]) -> NoReturn:
    os.execvp(line[0], line)
