"""A shell in the page. The server is its SSH client, so no key reaches the browser."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import WSMsgType, web
from paramiko import SSHException
from pydantic import Field, ValidationError

from previewer.common.errors import NotFound, PreviewerError, Unavailable
from previewer.common.guest import GUEST_USER
from previewer.server.deploy.ssh import Running, connect
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance
from previewer.server.model import Preview
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.shells.npm import NpmFiles, Package
from previewer.server.shells.sessions import HEARTBEAT_SECONDS, Shells, close_with
from previewer.server.web import inputs
from previewer.server.web.access import Access, Writable
from previewer.server.web.dashboard.frame import Frame
from previewer.server.web.dashboard.rendering import HEADERS, for_browser, script
from previewer.server.web.routing import Routes
from previewer.server.web.slow_work import SlowWork

# A forgotten tab must not keep a machine awake.
IDLE_SECONDS = 3600
STALLED_SECONDS = 60
MAX_MESSAGE = 1024 * 1024

_XTERM = Package(
    "@xterm/xterm@6.0.0",
    "sha512-TQwDdQGtwwDt+2cgKDLn0IRaSxYu1tSUjgKarSDkUM0ZNiSRXFpjxEsvc/Zgc5kq5omJ+V0a8/kIM2WD3sMOYg==",
)
_FIT = Package(
    "@xterm/addon-fit@0.11.0",
    "sha512-jYcgT6xtVYhnhgxh3QgYDnnNMYTcf8ElbxxFzX0IZo+vabQqSPAjC3c1wJrKB5E19VwQei89QCiZZP86DCPF7g==",
)
_FILES = {
    "xterm.js": (_XTERM, "lib/xterm.js", "text/javascript"),
    "xterm.css": (_XTERM, "css/xterm.css", "text/css"),
    "fit.js": (_FIT, "lib/addon-fit.js", "text/javascript"),
}

routes = Routes()


class Size(inputs.Input):
    columns: int = Field(ge=1, le=1000)
    rows: int = Field(ge=1, le=1000)


@routes.get("/previews/{preview}/terminal")
async def show(preview: Writable, frame: Frame, npm: NpmFiles, slow: SlowWork) -> web.Response:
    # The scripts are fetched now, so that a failure gets a page that explains it.
    for package, path, _ in _FILES.values():
        await slow.scripts.run("", npm.read, package, path)
    return await frame.render(preview, "shells/terminal.html")


@routes.get("/previews/{preview}/terminal/socket")
async def attach(
    request: web.Request,
    preview: Writable,
    access: Access,
    shells: Shells,
    backend: Backend,
    slow: SlowWork,
) -> web.WebSocketResponse:
    """Run a shell over a WebSocket. Binary messages are its bytes, and a text one is its size."""
    socket = web.WebSocketResponse(heartbeat=HEARTBEAT_SECONDS, max_msg_size=MAX_MESSAGE)
    await socket.prepare(request)
    await access.audit("terminal", preview.name)
    with suppress(ConnectionError):
        try:
            async with shells.inside(preview, socket):
                await _Shell(socket, backend, slow, access.caller.name).run(preview)
        except PreviewerError as error:
            await close_with(socket, type(error)(for_browser(str(error))))
    return socket


@dataclass(frozen=True)
class _Shell:
    socket: web.WebSocketResponse
    backend: Backend
    slow: SlowWork
    caller: str

    async def run(self, preview: Preview) -> None:
        loop, ended = asyncio.get_running_loop(), threading.Event()
        started: asyncio.Queue[Running] = asyncio.Queue()

        def show(data: bytes) -> None:
            # Waiting holds the guest back while the browser is slow.
            sent = asyncio.run_coroutine_threadsafe(self.socket.send_bytes(data), loop)
            sent.result(STALLED_SECONDS)

        def run_shell() -> None:
            deadline = Deadline(ended.is_set)
            with (
                suppress(Unwanted),
                connect(self.backend, Instance.of(preview), deadline, GUEST_USER) as guest,
                guest.start(None, show) as shell,
            ):
                loop.call_soon_threadsafe(started.put_nowait, shell)
                shell.wait(deadline)

        sides = [
            asyncio.create_task(self.slow.terminals.run(self.caller, run_shell)),
            asyncio.create_task(self._pass_input(started)),
        ]
        try:
            await next(asyncio.as_completed(sides))
        finally:
            ended.set()
            for side in sides:
                side.cancel()
        await self.socket.close(message=b"The shell has ended.")

    async def _pass_input(self, started: asyncio.Queue[Running]) -> None:
        shell, run = await started.get(), self.slow.keystrokes.run
        while True:
            try:
                message = await asyncio.wait_for(self.socket.receive(), IDLE_SECONDS)
            except TimeoutError:
                raise Unavailable("Nothing was typed for an hour.") from None
            # A shell that has ended takes nothing, and its own side says so.
            with suppress(OSError, EOFError, SSHException, ValidationError):
                if message.type is WSMsgType.BINARY:
                    data = message.data
                    while data:
                        data = data[await run(self.caller, shell.offer, data) :]
                elif message.type is WSMsgType.TEXT:
                    size = Size.model_validate_json(message.data)
                    await run(self.caller, shell.resize, size.columns, size.rows)
                else:
                    return


@routes.get("/terminal.js")
async def terminal_script() -> web.Response:
    return script("shells/terminal.js")


@routes.get("/xterm/{name}")
async def xterm_file(name: str, npm: NpmFiles, slow: SlowWork) -> web.Response:
    if name not in _FILES:
        raise NotFound("There is no such file.")
    package, path, kind = _FILES[name]
    body = await slow.scripts.run("", npm.read, package, path)
    headers = {**HEADERS, "Cache-Control": "private, max-age=3600"}
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=headers)
