"""The server process: its lock, its port, its local node, and its end at a signal."""

import asyncio
import fcntl
import logging
import os
import resource
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from previewer.common.config.settings import Settings
from previewer.common.errors import Conflict, Invalid
from previewer.common.findings import RunChecks
from previewer.common.heap import tune_collector
from previewer.server.core import Outside
from previewer.server.feature import SECOND_CHANCE
from previewer.server.forges.binding import bind_forge
from previewer.server.gateway.listener import listen
from previewer.server.machines.local import await_node, local_node
from previewer.server.main import Server
from previewer.server.store import Store
from previewer.server.store.privacy import private_by_default

log = logging.getLogger(__name__)


def run(settings: Settings, node_command: Sequence[str] | None, examine: RunChecks) -> None:
    """Serve until a signal comes. `node_command` starts the local node, if there is to be one."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        stack.enter_context(only_server(settings.state_dir))
        store = stack.enter_context(closing(Store(settings.state_dir / "previewer.db")))
        bind_forge(store, settings.forge)
        server = Server(settings, store, Outside.real(settings, store))
        stack.callback(server.core.backend.close)
        tune_collector()
        asyncio.run(_serve(server, node_command, examine, stack))


async def _serve(
    server: Server, node_command: Sequence[str] | None, examine: RunChecks, stack: ExitStack
) -> None:
    settings, store = server.core.settings, server.core.store
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # The port comes first: if it is taken, nothing else should have begun.
    async with listen(settings, server.create_app(examine), server.core.gateway):
        if node_command:
            stack.enter_context(local_node(node_command))
        # systemd sets this, and starts the node's own unit at the same time.
        if node_command or ("INVOCATION_ID" in os.environ and not settings.fleet):
            await_node(server.core.backend)
        stack.enter_context(server.running())
        server.core.loop.every(SECOND_CHANCE, store.reserve.fill)
        log.info("serving", extra={"url": settings.url, "token": str(settings.admin_token_file)})
        if (forge := settings.forge) and forge.polls:
            log.info(f"polling {forge.title}, since {forge.table}.webhook_secret is not set")
        if settings.is_local:
            log.info("the links of previews open only on this computer")
        if names := private_by_default(settings, store):
            log.info("previews are private by default", extra={"previews": " ".join(names)})
        await stop.wait()


@contextmanager
def only_server(state_dir: Path) -> Iterator[None]:
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=state_dir).close()
        # The folder itself, since a file made by root would shut the server's own user out.
        lock = os.open(state_dir, os.O_RDONLY)
    except OSError as error:
        raise Invalid(
            f"The state folder {state_dir} cannot be written: {error.strerror}.",
            "Run as a user who may write there, or set state_dir.",
        ) from error
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(
                f"Another server is using {state_dir}.", "Stop it, or set another state_dir."
            ) from None
        yield
    finally:
        os.close(lock)
