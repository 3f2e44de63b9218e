"""The server's one port: previews by their host names, and the application for all others."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.proxy.exchange import ENDLESS, server_options
from previewer.common.proxy.refusals import AppRunner, Server
from previewer.server import metrics
from previewer.server.gateway import limits
from previewer.server.gateway.admission import Gateway
from previewer.server.gateway.sockets import listening_sockets

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@asynccontextmanager
async def listen(settings: Settings, app: web.Application, gateway: Gateway) -> AsyncIterator[int]:
    """Serve until the block ends, and yield the port that was bound."""
    in_flight: dict[asyncio.Future[web.StreamResponse], web.BaseRequest] = {}

    async def dispatch(request: web.BaseRequest) -> web.StreamResponse:
        if address := gateway.hosts.find(request.headers.get("Host", "")):
            handler = asyncio.current_task()
            assert handler is not None
            in_flight[handler] = request
            metrics.GATEWAY_REQUESTS.inc()
            try:
                return await gateway.handle(request, address)
            finally:
                del in_flight[handler]
        # A client that hangs up cancels a proxied request, but must not stop a webhook half stored.
        shielded = asyncio.ensure_future(to_application(request))
        in_flight[shielded] = request
        shielded.add_done_callback(in_flight.pop)
        return await asyncio.shield(shielded)

    runner = AppRunner(app, shutdown_timeout=limits.UNWIND_SECONDS, **server_options())
    await runner.setup()
    try:
        # Ahead of the application's router, so that none of its routes, middlewares or signals
        # ever sees a preview's request.
        server = runner.server
        assert isinstance(server, Server)
        to_application: Handler = server.request_handler
        server.request_handler = dispatch
        for each in listening_sockets(settings):
            await web.SockSite(runner, each, backlog=socket.SOMAXCONN).start()
        try:
            yield runner.addresses[0][1]
        finally:
            for site in runner.sites:
                await site.stop()
            await _end_requests(server, in_flight)
    finally:
        await runner.cleanup()
        gateway.close()


async def _end_requests(
    server: Server, in_flight: Mapping[asyncio.Future[web.StreamResponse], web.BaseRequest]
) -> None:
    """Let requests in flight end, and those that are about to arrive on open connections."""
    server.is_leaving = True
    loop = asyncio.get_running_loop()
    end, busy_at = loop.time() + limits.SHUTDOWN_SECONDS, loop.time()
    while (server.connections or in_flight) and loop.time() < min(
        end, busy_at + limits.QUIET_SECONDS
    ):
        if any(ENDLESS not in each for each in in_flight.values()):
            busy_at = loop.time()
        await asyncio.sleep(limits.QUIET_SECONDS / 20)
    if cancelled := [task for task in in_flight if task.cancel()]:
        await asyncio.wait(cancelled, timeout=limits.UNWIND_SECONDS)
