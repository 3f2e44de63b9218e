"""A new release's first start, which works on a copy of the database and tells the node nothing.

`host install` finishes the upgrade once this tells systemd that it is healthy. Until then, the last
release can be put back, so requests wait at the port for whichever of the two will serve them.
"""

import asyncio
import logging
import socket
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web

from previewer.admin.backup.state import DATABASE, copy_database
from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable
from previewer.common.proxy import refusals
from previewer.common.proxy.exchange import server_options
from previewer.server.core import Outside
from previewer.server.gateway.sockets import listening_sockets, tell_systemd
from previewer.server.main import Server
from previewer.server.store import Store
from previewer.server.store.table import Table

log = logging.getLogger(__name__)

HEALTHY = "on probation"
# How long requests wait for one stage of an upgrade. After that, it counts as cut off.
HOLD_SECONDS = 120
_POLL_SECONDS = 0.1
_BUSY = Unavailable(
    "previewer is being upgraded.", "If this lasts, its operator should run `host install` again."
)


def serve_upgrade_check(settings: Settings) -> None:
    """Try a start on a copy of the database, then keep the port until the upgrade is finished."""
    with (
        TemporaryDirectory(dir=settings.state_dir) as scratch,
        closing(copy_database(settings.state_dir, Path(scratch, DATABASE))) as store,
    ):
        _dry_start(settings, store)
    with ExitStack() as stack:
        sockets = [stack.enter_context(each) for each in listening_sockets(settings)]
        log.info("the new release is healthy, and waits for the upgrade to be finished")
        tell_systemd(f"STATUS={HEALTHY}")
        end = time.monotonic() + HOLD_SECONDS
        while settings.upgrade_pending_file.exists() and time.monotonic() < end:
            time.sleep(_POLL_SECONDS)
        if settings.upgrade_pending_file.exists():
            log.error("the upgrade has not been finished, so requests are refused")
            asyncio.run(_refuse(settings, sockets))
    tell_systemd("STATUS=")


def _dry_start(settings: Settings, store: Store) -> None:
    """Convert and read each record, and wire each part, as a start does, but act on nothing."""
    for table in vars(store).values():
        if isinstance(table, Table):
            table.all()
    outside = Outside.real(settings, store)
    with closing(outside.loop):
        server = Server(settings, store, outside)
        with closing(server.core.backend):
            server.create_app()


async def _refuse(settings: Settings, sockets: list[socket.socket]) -> None:
    """Answer every request with 503, until the upgrade is finished."""

    async def handle(request: web.BaseRequest) -> web.Response:
        return web.json_response(_BUSY.to_json(), status=503, headers={"Retry-After": "10"})

    await (runner := web.ServerRunner(refusals.Server(handle, **server_options()))).setup()
    try:
        for each in sockets:
            await web.SockSite(runner, each).start()
        while settings.upgrade_pending_file.exists():
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        await runner.cleanup()
