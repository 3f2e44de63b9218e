"""Commands that make a backup and recover from one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.options import Config, need_root
from previewer.cli.output import say
from previewer.errors import Invalid

app = typer.Typer()

Backup = Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)]


@app.command()
def backup(folder: Backup, config: Config = None) -> None:
    """Copy the database, keys, previews and checkpoints to a folder, as they run. Needs root."""
    from previewer.config.settings import load_settings
    from previewer.node.storage.pool import Pool
    from previewer.operate.backup import back_up

    settings = load_settings(config)
    need_root("A backup")
    with _disk_faults():
        manifest = back_up(settings, Pool(settings.node_dir), folder, say)
    typer.echo(f"{folder} holds {manifest.previews} previews, and every secret. Keep it private.")


@app.command()
def recover(folder: Backup, config: Config = None) -> None:
    """Put a backup on a host that has no previews, while its server and node are stopped."""
    from previewer.config.settings import load_settings
    from previewer.node.service import claimed
    from previewer.node.storage.pool import Pool
    from previewer.operate.backup import recover
    from previewer.server import only_server

    settings = load_settings(config)
    need_root("Recovering")
    with _disk_faults(), only_server(settings.state_dir), claimed(settings) as node_dir:
        (pool := Pool(node_dir)).open()
        manifest = recover(settings, pool, folder, say)
    typer.echo(f"Recovered the state of {manifest.created_at:%F %R} UTC. Start previewer now.")


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(
            f"{error}.", "Check the folder and its free space, then try again."
        ) from error
