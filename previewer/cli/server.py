"""The command that runs the server."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from previewer.cli.options import Config, need_root

if TYPE_CHECKING:
    from previewer.common.config.settings import Settings

app = typer.Typer()


@app.command()
def serve(
    config: Config = None,
    repositories: Annotated[
        list[str] | None,
        typer.Option("--repo", metavar="OWNER/REPO", help="Poll it, with PREVIEWER_GITHUB_TOKEN."),
    ] = None,
) -> None:
    """Run the server. It starts a node too, unless the configuration names one."""
    from previewer.common.config.settings import load_settings, with_repositories
    from previewer.server.gateway.sockets import close_kept

    is_on_probation = False
    try:
        settings = load_settings(config)
        is_on_probation = settings.upgrade_pending_file.exists()
        _serve(with_repositories(settings, repositories) if repositories else settings, config)
    except Exception:
        # The next start is likely to fail too, unless an upgrade puts the last release back.
        if not is_on_probation:
            close_kept()
        raise


def _serve(settings: "Settings", config: Path | None) -> None:
    from previewer.admin.doctor import examine
    from previewer.admin.upgrade_check import serve_upgrade_check
    from previewer.cli.logging import log_to_stderr
    from previewer.common.config.settings import config_path
    from previewer.node.host import missing_programs, require_python
    from previewer.server import process

    node_command = None
    if settings.node.socket is None and settings.fleet is None:
        require_python()
        need_root("Starting a node", "Use sudo, or set node.socket to a node that is running.")
        node_command = [sys.executable, "-m", "previewer", "node"]
        node_command += ["--config", str(config)] if config else []
    log_to_stderr("server", settings.log_format)
    if settings.upgrade_pending_file.exists():
        serve_upgrade_check(settings)
    path = config_path(config)
    process.run(settings, node_command, lambda: examine(settings, path, missing_programs()))
