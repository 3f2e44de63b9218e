"""Commands that set a host up to run previewer."""

import time
from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.options import Config, Yes, confirm, need_root
from previewer.cli.output import say
from previewer.common.errors import Invalid

CERTIFICATES_SECONDS = 10

app = typer.Typer()
host = typer.Typer(help="Install, upgrade or remove previewer on a host.", no_args_is_help=True)
app.add_typer(host, name="host")

SshConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", exists=True, help="In place of ~/.ssh/config.")
]


@host.command()
def install(
    target: Annotated[str | None, typer.Argument(metavar="[USER@HOST]")] = None,
    config: Config = None,
    ssh_config: SshConfig = None,
    join: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Make it a node of the fleet, at this private address."
        ),
    ] = None,
    stopped: Annotated[
        bool, typer.Option("--stopped", help="Start nothing on a new host, for `recover`.")
    ] = False,
    check: Annotated[bool, typer.Option(help="End with `doctor --deep`.")] = True,
) -> None:
    """Install or upgrade previewer on a host, with HTTPS.

    The host runs Debian or Ubuntu. By default, it is this one. The host gets the release that runs
    this command, the configuration, and each secret that the configuration names.
    """
    from previewer.admin.ansible import host_of
    from previewer.admin.install import install
    from previewer.common.config.settings import config_path, load_settings

    settings, where = load_settings(config), host_of(target, ssh_config)
    changed = install(settings, config_path(config), where, join, say, stopped=stopped, check=check)
    outcome = "previewer is installed" if stopped else f"previewer is at {settings.url}"
    outcome = f"{join} is a node of the fleet" if join else outcome
    typer.echo(f"{outcome}. Tasks that changed something: {changed}.")


@host.command()
def uninstall(
    target: Annotated[str | None, typer.Argument(metavar="[USER@HOST]")] = None,
    ssh_config: SshConfig = None,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also delete every preview, secret and setting.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Remove previewer from a host. Its previews are put to sleep, and their data stays."""
    from previewer.admin.ansible import host_of, play
    from previewer.admin.host_password import HOST_FILE, read_host_password

    where, name = host_of(target, ssh_config), target or "this host"
    more = ", with all its data and any backup in its state folders"
    confirm(f"Remove previewer from {name}{more if purge else ''}?", yes)
    password = read_host_password(where, say) if purge else None
    keep_password = bool(password and not password.is_confirmed)
    play("uninstall.yml", where, {"purge": purge, "keep_password": keep_password}, say)
    rest = "with its data" if purge else "and `host install` brings it back with its data"
    typer.echo(f"previewer is removed, {rest}.")
    if keep_password:
        typer.echo(
            f"{HOST_FILE} stays, since no copy of it is known, and the backups cannot be "
            "recovered without it. Delete it once you have a copy, or need them no more."
        )


@host.command()
def certificates(config: Config = None) -> None:
    """Get and renew wildcard certificates, for ever. `host install` runs it if tls.dns is set."""
    from previewer.admin.doctor import ask_server
    from previewer.admin.wildcards import Wildcards, reload_caddy, wanted_domains
    from previewer.cli.logging import log_to_stderr
    from previewer.common.config.settings import load_settings

    settings = load_settings(config)
    if not settings.tls.dns:
        raise Invalid("The configuration has no tls.dns.", "See docs/operators/install.md.")
    need_root("Keeping certificates")
    log_to_stderr("certificates", settings.log_format)
    folders = Path("/var/lib/previewer-certificates"), Path("/etc/caddy/previewer")
    wildcards = Wildcards(settings, *folders, reload_caddy)
    while True:
        # Without the server's answer, the wildcards of its previews would be deleted.
        if (previews := ask_server(settings, "/previews")) is not None:
            wildcards.keep(wanted_domains(settings, previews))
        time.sleep(CERTIFICATES_SECONDS)
