"""The server process: its parts, wired together and run until a signal comes."""

import asyncio
import fcntl
import logging
import os
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from previewer.auth.identities import Identities
from previewer.config.settings import Settings
from previewer.deploy.logs import DeployLogs
from previewer.errors import Conflict, Invalid
from previewer.gateway import Gateway
from previewer.gateway.listener import listen
from previewer.github.client import GitHub
from previewer.lifecycle.context import Context
from previewer.lifecycle.controllers import Controllers
from previewer.lifecycle.inbox import Inbox
from previewer.lifecycle.previews import Previews
from previewer.machines.client import NodeClient
from previewer.machines.fleet.fleet import Fleet, Nodes
from previewer.machines.installation import installation_id
from previewer.machines.local import local_node
from previewer.previews.gates import Gates
from previewer.store import Store
from previewer.store.vault import Vault
from previewer.web.app import create_app
from previewer.web.routing import Parts

log = logging.getLogger(__name__)


def run(settings: Settings, node_command: Sequence[str] | None) -> None:
    """`node_command` starts the local node, where the settings name no other."""
    with ExitStack() as stack:
        stack.enter_context(only_server(settings.state_dir))
        store = stack.enter_context(closing(Store(settings.state_dir / "previewer.db")))
        installation = installation_id(settings.state_dir)
        node = (
            Fleet(settings.fleet, store, installation)
            if settings.fleet
            else NodeClient(settings.node_socket, installation=installation)
        )
        stack.callback(node.close)
        asyncio.run(_serve(Controllers(settings, store, node), node_command, stack))


async def _serve(
    controllers: Controllers, node_command: Sequence[str] | None, stack: ExitStack
) -> None:
    context = controllers.context
    settings = context.settings
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    identities = Identities(settings, context.store, context.github)
    gateway = Gateway(settings, context.store, context.traffic, context.node.dial_async, identities)
    # The port comes first: if it is taken, nothing else should have begun.
    async with listen(settings, create_app(web_parts(controllers, identities)), gateway):
        if node_command:
            stack.enter_context(local_node(node_command))
        stack.enter_context(controllers.running())
        log.info("serving", extra={"url": settings.url, "token": str(settings.admin_token_file)})
        await stop.wait()


def web_parts(controllers: Controllers, identities: Identities) -> Parts:
    """What the API's and the dashboard's handlers can ask for, by type."""
    context = controllers.context
    github = context.settings.github
    return {
        Settings: context.settings,
        Store: context.store,
        Identities: identities,
        Previews: context.previews,
        DeployLogs: context.logs,
        Gates: context.traffic,
        Vault: context.vault,
        Nodes: context.node,
        GitHub | None: context.github,
        Inbox | None: Inbox(github, context.store, controllers.attend) if github else None,
        Context: context,
    }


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
