"""Letting someone into a machine, for as long as they may be there."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import WSCloseCode, web

from previewer.common.errors import Forbidden, PreviewerError, Unauthorized, Unavailable
from previewer.common.proxy.exchange import ENDLESS
from previewer.server.machines.gates import Gates, Refused
from previewer.server.model import Preview, Use
from previewer.server.previews import ownership
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.summary import why_not_running
from previewer.server.store import Store
from previewer.server.web.access import Access, as_long_as
from previewer.server.web.slow_work import SlowWork

ADMIT_SECONDS = 600
HEARTBEAT_SECONDS = 30
# What a WebSocket's close frame has room for.
REASON_BYTES = 123


@dataclass(frozen=True)
class Shells:
    request: web.Request
    access: Access
    store: Store
    gates: Gates
    hooks: Hooks
    slow: SlowWork

    @asynccontextmanager
    async def inside(self, preview: Preview, socket: web.WebSocketResponse) -> AsyncIterator[None]:
        """Keep the machine awake in the block, which a change to it or a loss of access ends."""
        allowed = partial(self.access.require, "write", preview)
        admission = self.gates.admit(preview.id, timeout=ADMIT_SECONDS, use=Use.WRITTEN)
        try:
            async with as_long_as(allowed), admission as ticket:
                ticket.mark_endless()
                self.request[ENDLESS] = True
                await allowed()
                if preview.held_by:
                    await asyncio.to_thread(ownership.note_shell, self.store, preview.id)
                name = self.access.caller.name
                await self.slow.shells.run(name, self.hooks.shell_opening, preview.id)
                yield
        except asyncio.CancelledError:
            if socket.prepared:
                await close_with(socket, Unavailable("The server is restarting or stopping."))
            raise
        except Refused:
            raise why_not_running(self.store.previews.get(preview.id)) from None


async def close_with(socket: web.WebSocketResponse, error: PreviewerError) -> None:
    refused = isinstance(error, Unauthorized | Forbidden)
    code = WSCloseCode.POLICY_VIOLATION if refused else WSCloseCode.SERVICE_RESTART
    reason = str(error).encode()[:REASON_BYTES].decode(errors="ignore")
    await socket.close(code=code, message=reason.encode())
