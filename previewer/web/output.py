"""What a preview's processes print. It passes through the server to be redacted."""

import asyncio
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from aiohttp import web

from previewer.config.values import ProcessName
from previewer.deploy.redaction import Stream
from previewer.deploy.ssh import connect
from previewer.errors import NotFound, PreviewerError
from previewer.guest import GUEST_HELPER
from previewer.runloop.deadline import Cancelled, Deadline
from previewer.web import inputs
from previewer.web.auth import CONTEXT, preview_in
from previewer.web.views import PLAIN_TEXT

ADMIT_SECONDS = 60
LONGEST = timedelta(hours=1)
_readers = ThreadPoolExecutor(64, "output")

routes = web.RouteTableDef()


class Selection(inputs.Input):
    process: ProcessName | None = None
    follow: bool = False


@routes.get("/previews/{preview}/output")
async def get_output(request: web.Request) -> web.StreamResponse:
    context, preview = request.app[CONTEXT], await preview_in(request)
    asked, loop = inputs.query(request, Selection), asyncio.get_running_loop()
    running = (
        [name for name, each in preview.release.project.processes.items() if each.run]
        if preview.release
        else []
    )
    if asked.process and asked.process not in running:
        raise NotFound(
            f"{preview.name} has no process {asked.process}.",
            f"It has {', '.join(running) or 'none'}.",
        )
    command = shlex.join(
        ["exec", GUEST_HELPER, "logs", asked.process or "", "follow" if asked.follow else ""]
    )
    response, ended = web.StreamResponse(headers=PLAIN_TEXT), threading.Event()

    def send(text: str) -> None:
        asyncio.run_coroutine_threadsafe(response.write(text.encode()), loop).result(ADMIT_SECONDS)

    def read() -> None:
        stream = Stream(context.redactor(preview))
        deadline = Deadline(lambda: ended.is_set() or request.transport is None).within(
            LONGEST, "", ""
        )
        with (
            suppress(Cancelled, PreviewerError, OSError),
            connect(context.node, preview, deadline) as guest,
        ):
            guest.run(command, lambda data: send(stream.feed(data)), deadline)
            send(stream.flush())

    try:
        async with context.traffic.admit(preview.id, timeout=ADMIT_SECONDS) as ticket:
            ticket.mark_endless()
            await response.prepare(request)
            await loop.run_in_executor(_readers, read)
    except (PreviewerError, ConnectionError):
        if not response.prepared:
            raise
    finally:
        ended.set()
    return response
