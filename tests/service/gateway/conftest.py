"""A real listener, store and gate, with loopback servers where the guests would be."""

import asyncio
import socket
from contextlib import AsyncExitStack
from types import SimpleNamespace
from unittest.mock import patch

import aiohttp
import httpx
import pytest
from aiohttp import web

from previewer.common.config.project import Project
from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable
from previewer.server.core import Outside
from previewer.server.gateway.listener import listen
from previewer.server.machines.gates import Gates
from previewer.server.main import Server
from previewer.server.model import Phase, Release
from previewer.server.oauth.app_logins import AppLogins
from previewer.server.store import Store
from previewer.server.views.catalog import Views
from tests.support import records

HOST = "shop.preview.test"


class _ToRig(httpx.AsyncHTTPTransport):
    def __init__(self, port):
        super().__init__(verify=False)
        self._port = port

    async def handle_async_request(self, request):
        url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self._port)
        local = httpx.Request(request.method, url, headers=request.headers, stream=request.stream)
        return await super().handle_async_request(local)


class Rig:
    def __init__(self, folder, store, stack):
        self.folder = folder
        self.store = store
        self.stack = stack
        self.demands = asyncio.Queue()
        self.gates = Gates(self.demands.put_nowait)
        self.dials = []
        self.guest_ports = {}
        self.app = web.Application()
        self.serving = AsyncExitStack()

    async def start(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.settings = Settings(
            listen=f"127.0.0.1:{self.port}",
            url="https://ci.preview.test",
            preview_domain="preview.test",
            isolated_domain="isolated.test",
            state_dir=self.folder,
        )
        node = SimpleNamespace(dial_async=self.dial)
        outside = Outside(
            loop=None,
            connect=lambda _: node,
            guests=lambda _: None,
            mirrors=None,
            logs=None,
            forge=None,
        )
        with (
            patch("previewer.server.core.Gates", lambda on_demand: self.gates),
            patch("previewer.server.views.WorkQueue") as view_queue,
            patch("previewer.server.copies.WorkQueue"),
        ):
            view_queue.return_value.add = self._start_view
            server = Server(self.settings, self.store, outside)
        self.identities, self.gateway = server.core.identities, server.core.gateway
        self.server = server
        self.views, self.logins = server.parts[Views], server.parts[AppLogins]
        await self.stack.enter_async_context(self.serving)
        await self.serving.enter_async_context(listen(self.settings, self.app, self.gateway))
        self.client = await self.stack.enter_async_context(
            aiohttp.ClientSession(f"http://127.0.0.1:{self.port}", headers={"Host": HOST})
        )

    def visitor(self, **headers):
        """A client that follows redirects, and keeps each host's cookies."""
        client = httpx.AsyncClient(
            transport=_ToRig(self.port),
            base_url=f"https://{HOST}",
            headers=headers,
            follow_redirects=True,
        )
        self.stack.push_async_callback(client.aclose)
        return client

    def _start_view(self, id):
        (self.gates.reopen if self.views.get(id) else self.gates.forget)(id)

    async def dial(self, machine_id, port):
        self.dials.append((machine_id, port))
        if port not in self.guest_ports:
            raise Unavailable(f"Port {port} refused the connection.")
        sock = socket.create_connection(("127.0.0.1", self.guest_ports[port]))
        sock.setblocking(False)
        return sock

    def release(self, **processes):
        processes = processes or {"web": {"port": 8000}}
        return Release(sha="a" * 40, project=Project.model_validate({"processes": processes}))

    def add_preview(self, *, open=True, **fields):
        defaults = {"phase": Phase.RUNNING, "release": self.release(), "settled": True}
        # As `up --public` makes it.
        defaults["public"] = frozenset()
        preview = self.store.previews.add(records.preview(**defaults | fields))
        if open:
            self.gates.reopen(preview.id)
        return preview

    def update(self, preview, **fields):
        records.update(self.store, preview.id, **fields)

    async def guest(self, handler, port=8000):
        runner = web.ServerRunner(
            web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1
        )
        await runner.setup()
        self.stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.guest_ports[port] = runner.addresses[0][1]

    async def text_guest(self, text, port=8000):
        async def answer(request):
            return web.Response(text=text)

        await self.guest(answer, port)

    async def raw_guest(self, converse):
        """`converse(reader, writer)` has each connection, which closes when it returns."""

        async def serve(reader, writer):
            try:
                await converse(reader, writer)
            except (ConnectionError, asyncio.IncompleteReadError):
                pass
            finally:
                writer.close()

        server = await asyncio.start_server(serve, "127.0.0.1", 0)
        self.stack.callback(server.close)
        self.guest_ports[8000] = server.sockets[0].getsockname()[1]

    async def scripted_guest(self, response):
        """Answers one request on each connection. Returns the request heads that it has seen."""
        heads = []

        async def converse(reader, writer):
            heads.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(response)

        await self.raw_guest(converse)
        return heads

    async def send(self, first_line="GET / HTTP/1.1", *headers):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.stack.callback(lambda: writer.transport.abort())  # Keeps the writer alive.
        writer.write("\r\n".join([first_line, f"Host: {HOST}", *headers, "", ""]).encode("latin-1"))
        return reader, writer

    async def ask(self, first_line="GET / HTTP/1.1", *headers):
        reader, _ = await self.send(first_line, *headers, "Connection: close")
        return await reader.read()

    async def get(self, path="/", **headers):
        async with self.client.get(path, headers=headers, allow_redirects=False) as response:
            return response, await response.text()


@pytest.fixture
async def unstarted_rig(tmp_path, caplog):
    async with AsyncExitStack() as stack:
        store = Store(tmp_path / "state.db")
        stack.callback(store.close)
        yield Rig(tmp_path, store, stack)
    crashes = [r for r in caplog.get_records("call") if r.exc_info]
    assert not crashes, crashes[0].exc_info


@pytest.fixture
async def rig(unstarted_rig):
    await unstarted_rig.start()
    return unstarted_rig
