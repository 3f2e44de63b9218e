"""A database's dump, as a stream."""

import asyncio
import threading
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Annotated

from aiohttp import web
from pydantic import Field

from previewer.common.config.values import Text
from previewer.common.errors import PreviewerError, Unavailable, explain
from previewer.common.guest import EXPORT_FAILED
from previewer.server.exports.exporter import Export, Exporter, choose_database
from previewer.server.machines.gates import Gates, Refused
from previewer.server.model import Use
from previewer.server.previews import checkpoints
from previewer.server.previews.summary import why_not_running
from previewer.server.previews.validation import require_data
from previewer.server.store import Store
from previewer.server.web import inputs
from previewer.server.web.access import Access, Writable, as_long_as
from previewer.server.web.inputs import Query
from previewer.server.web.routing import PLAIN_TEXT, PlainText, Routes

ADMIT_SECONDS = 600
STALL_SECONDS = 600
# This much is held back, so that an early failure still gets an error's status.
FIRST_BYTES = 64 * 1024

routes = Routes()


class ExportSelection(inputs.Input):
    checkpoint: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    database: Annotated[Text, Field(min_length=1, max_length=1000)] | None = None


@routes.get("/previews/{preview}/export", scope="exec")
async def get_export(
    request: web.Request,
    preview: Writable,
    asked: Query[ExportSelection],
    access: Access,
    store: Store,
    gates: Gates,
    exporter: Exporter,
) -> PlainText:
    """Get the dump of a preview's database, or of a checkpoint's, as SQL.

    `database` is a service's name or a SQLite file's path. After a failure in the middle, the last
    line gives the reason, and the connection is cut.
    """
    # The data of a preview that has expired or is closed waits in its fallback.
    name = asked.checkpoint.strip().lower() if asked.checkpoint else preview.status.fallback
    checkpoint = None if name is None else checkpoints.find(store, preview, name)
    await access.audit("export", preview.name, name)
    allowed, stream = partial(access.require, "write", preview), _Stream(request)
    try:
        async with as_long_as(allowed), AsyncExitStack() as admission:
            if checkpoint is None:
                gate = gates.admit(preview.id, timeout=ADMIT_SECONDS, use=Use.VISITED)
                (await admission.enter_async_context(gate)).mark_endless()
                await allowed()
                # A deploy may have changed the services meanwhile.
                preview = store.previews.get(preview.id)
            release = checkpoint.release if checkpoint else require_data(preview)

            def output(data: bytes) -> None:
                access.require_kept(preview)
                stream.write_from_thread(data)

            export = Export(
                preview=preview,
                database=choose_database(release, asked.database),
                output=output,
                is_cancelled=stream.ended.is_set,
            )
            await exporter.threads.run(access.caller.name, exporter.run, export, checkpoint)
            await stream.flush()
    except Refused:
        raise why_not_running(store.previews.get(preview.id)) from None
    except (PreviewerError, ConnectionError) as error:
        if not stream.response.prepared:
            raise
        await stream.cut(explain(error))
    finally:
        stream.ended.set()
    return PlainText(stream.response)


class _Stream:
    """A response that a thread writes, no faster than the client reads."""

    def __init__(self, request: web.Request) -> None:
        self.response = web.StreamResponse(headers=PLAIN_TEXT | {"Cache-Control": "no-store"})
        self.ended = threading.Event()
        self._request = request
        self._loop = asyncio.get_running_loop()
        self._held = bytearray()

    def write_from_thread(self, data: bytes) -> None:
        try:
            asyncio.run_coroutine_threadsafe(self._write(data), self._loop).result(STALL_SECONDS)
        except OSError:
            raise Unavailable("The client has stopped reading.", "Export it to a file.") from None

    async def flush(self) -> None:
        data, self._held = bytes(self._held), bytearray()
        await self.response.prepare(self._request)
        await self.response.write(data)

    async def cut(self, reason: str) -> None:
        """End the response with the reason, and so that no client takes it for whole."""
        self.ended.set()
        if transport := self._request.transport:
            with suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(1):
                    last_line = f"\n{EXPORT_FAILED}{' '.join(reason.split())}\n"
                    await self.response.write(last_line.encode())
            transport.close()

    async def _write(self, data: bytes) -> None:
        if not self.ended.is_set():
            self._held += data
            if self.response.prepared or len(self._held) >= FIRST_BYTES:
                await self.flush()
