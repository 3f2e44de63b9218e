"""The way from a browser's machine to an app's, which may be on another node.

The browser's connections arrive through SSH, and are served as the gateway would serve them.
"""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import partial

from aiohttp import web
from paramiko import Channel

from previewer.common.certificates import CertificateAuthority
from previewer.common.protocol import Site
from previewer.common.proxy.direct import pass_to_site, serve_connection
from previewer.common.proxy.upstream import ConnectionPool
from previewer.server.deploy.ssh import CHUNK
from previewer.server.machines.backend import Backend


class Relay:
    def __init__(self, backend: Backend, authority: CertificateAuthority) -> None:
        self._backend = backend
        self._authority = authority
        self._serve: Callable[[socket.socket], object] | None = None

    @contextmanager
    def leading_to(self, machine_id: str, site: Site) -> Iterator[None]:
        """Pass requests to this machine during the block, and end every connection afterwards."""
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
        tls = self._authority.server_context(f"*.{site.domain}") if site.scheme == "https" else None

        async def serve(client: socket.socket) -> None:
            pool = ConnectionPool(partial(self._backend.dial_async, machine_id))

            async def handle(request: web.BaseRequest) -> web.StreamResponse:
                return await pass_to_site(request, site, pool)

            with closing(pool), suppress(OSError):
                await serve_connection(client, tls, handle)

        async def wait() -> None:
            started.set_result((asyncio.get_running_loop(), ended := asyncio.Event()))
            await ended.wait()

        (thread := threading.Thread(target=lambda: asyncio.run(wait()), name="relay")).start()
        loop, ended = started.result()
        self._serve = lambda client: asyncio.run_coroutine_threadsafe(serve(client), loop)
        try:
            yield
        finally:
            self._serve = None
            loop.call_soon_threadsafe(ended.set)
            thread.join()

    def take(self, channel: Channel) -> None:
        if (serve := self._serve) is None:
            channel.close()
            return
        near, far = socket.socketpair()
        with suppress(RuntimeError):  # the block has just ended
            serve(far)
        for ends in ((channel, near), (near, channel)):
            threading.Thread(target=_copy, args=ends, name="relay", daemon=True).start()


def _copy(source: socket.socket | Channel, sink: socket.socket | Channel) -> None:
    with suppress(OSError, EOFError), closing(source):
        try:
            while data := source.recv(CHUNK):
                sink.sendall(data)
        finally:
            sink.shutdown(socket.SHUT_WR)
