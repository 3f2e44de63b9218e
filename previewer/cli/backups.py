"""Commands that make, list and delete backups, and recover from one."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from previewer.cli.options import Config, Yes, confirm, need_root
from previewer.cli.output import print_table, say
from previewer.common.errors import Invalid, PreviewerError
from previewer.common.plurals import counted

if TYPE_CHECKING:
    from previewer.admin.backup.target import Target
    from previewer.common.config.settings import Settings

app = typer.Typer()
stored = typer.Typer(help="Manage the backups in a folder or a bucket.", no_args_is_help=True)
app.add_typer(stored, name="backups")

_PLACE = typer.Argument(metavar="DIR", help="A folder, or s3:URL/BUCKET.")


@app.command()
def backup(
    place: Annotated[str | None, _PLACE] = None,
    config: Config = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Then recover it aside, and wake one preview there.")
    ] = False,
    accept_loss: Annotated[
        bool,
        typer.Option(
            "--accept-loss", help="Let earlier backups expire even if they have what this lacks."
        ),
    ] = False,
) -> None:
    """Back up the database, keys, previews and checkpoints.

    It copies them as they run, to DIR or else to `backup.place`, and needs root. It exits with 1 if
    something could not be copied, or an earlier backup has data that this one lacks.
    """
    from previewer.admin.backup.password import HOW_TO_CONFIRM
    from previewer.admin.backup.saving import back_up
    from previewer.common.config.settings import load_settings

    settings = load_settings(config)
    if not (place := place or settings.backup.place):
        raise typer.BadParameter("name a folder, or set backup.place.", param_hint="DIR")
    target = _target(place, settings, config)
    need_root("A backup")
    password = target.password
    with _disk_faults():
        try:
            manifest = back_up(settings, target, say, accept_loss=accept_loss)
        finally:
            # A backup that is not whole depends on the password too.
            with suppress(Invalid):
                if password.needs_copy:
                    say(f"The password in {password.file} has no known copy. {HOW_TO_CONFIRM}")
    previews = counted(manifest.previews, "preview")
    typer.echo(f"{place} holds {previews}, encrypted with {password.file}.")
    if verify:
        from previewer.cli.verification import verify_backup

        typer.echo(verify_backup(settings, place, password.file))


@app.command()
def recover(
    place: Annotated[str, _PLACE],
    config: Config = None,
    earlier: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Not the newest backup, but the Nth before it."),
    ] = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The backup that has this id.")
    ] = None,
) -> None:
    """Put a backup on a host that has no previews. Its server and node must be stopped.

    In a fleet the nodes keep running, and get the previews of any node that is lost.
    """
    from previewer.admin.backup.recovery import LocalPool, recover
    from previewer.common.config.settings import load_settings
    from previewer.node.service import claimed
    from previewer.node.storage.archives import unpack
    from previewer.node.storage.pool import Pool
    from previewer.server.process import only_server

    @contextmanager
    def open_pool() -> Iterator[LocalPool]:
        with claimed(settings) as node_dir:
            (pool := Pool(node_dir)).open()
            yield LocalPool(pool.root, partial(unpack, pool), pool.discard)

    if id is not None and earlier is not None:
        raise typer.BadParameter("give only one of the two.", param_hint="--id and --earlier")
    settings = load_settings(config)
    target = _target(place, settings, config)
    need_root("Recovering")
    with _disk_faults(), only_server(settings.state_dir):
        done = recover(settings, target, open_pool, say, earlier, id)
    lines = [f"Recovered the state of {done.created_at:%F %R} UTC."] if done.has_state else []
    if done.undone:
        for line in [*lines, *done.undone]:
            typer.echo(line)
        raise PreviewerError(
            "The recovery is not finished.",
            "Do what is said above before you start previewer, which would build the previews "
            "of lost nodes anew, without their data.",
        )
    typer.echo(" ".join([*lines, "Start previewer now."]))


@stored.command("list")
def list_stored(place: Annotated[str, _PLACE], config: Config = None) -> None:
    """List the backups, the newest first.

    One that is `exposed` was made by an earlier release, and whoever has its folder can read it.
    """
    from previewer.admin.backup.catalog import list_backups
    from previewer.admin.backup.listing import rows
    from previewer.common.config.settings import load_settings

    target = _target(place, load_settings(config), config)
    need_root("Listing backups")
    with _disk_faults():
        catalog = list_backups(target, say)
    if not catalog:
        raise Invalid(f"{place} holds no finished backup.", "Give `backup`'s folder.")
    print_table(rows(catalog))


@stored.command("rm")
def remove_stored(
    place: Annotated[str, _PLACE],
    ids: Annotated[list[str], typer.Argument(metavar="ID...")],
    config: Config = None,
    yes: Yes = False,
) -> None:
    """Delete backups. They may be those of an installation that is no longer needed."""
    from previewer.admin.backup.retention import remove_backups
    from previewer.common.config.settings import load_settings

    target = _target(place, load_settings(config), config)
    need_root("Deleting backups")
    confirm(f"Delete {', '.join(ids)} from {place} for good?", yes)
    with _disk_faults():
        remove_backups(target, ids, say)
    typer.echo(f"Deleted {', '.join(ids)}.")


@stored.command("confirm")
def confirm_copy(config: Config = None) -> None:
    """Show that the backups' password has a copy elsewhere. Paste it, or pipe it in."""
    from previewer.admin.backup.password import Password
    from previewer.common.config.settings import config_path, load_settings

    password = Password.of(load_settings(config), config_path(config))
    with _disk_faults():
        if password.is_missing:
            raise Invalid(f"There is no password in {password.file}.", "Make a backup first.")
        password.read()  # so that a bad file is reported before the question
        password.confirm(_read_copy(password.file))
    typer.echo("That is the backups' password. Keep the copy, and never with the backups.")


def _read_copy(original: Path) -> bytes:
    from previewer.common.config.files import MAX_SECRET

    if sys.stdin.isatty():
        question = "Paste the password from your copy"
        return os.fsencode(typer.prompt(question, hide_input=True, err=True))
    given = os.fstat(sys.stdin.fileno())
    if stat.S_ISREG(given.st_mode) and given.st_dev == original.stat().st_dev:
        raise Invalid(
            "That file is on the same disk as the password, and would be lost with it.",
            "On the computer with the copy, run: ssh HOST sudo previewer backups confirm <COPY",
        )
    return sys.stdin.buffer.read(MAX_SECRET + 1)


def _target(place: str, settings: "Settings", config: Path | None) -> "Target":
    from previewer.admin.backup.environment import load_environment
    from previewer.admin.backup.password import Password
    from previewer.admin.backup.target import Target
    from previewer.common.config.settings import config_path

    if file := settings.backup.environment_file:
        load_environment(file, say)
    return Target(place, Password.of(settings, config_path(config)))


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(
            f"{error}.", "Check the folder and its free space, then try again."
        ) from error
