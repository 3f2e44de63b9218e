"""An aiohttp server that says why it refuses a request, and logs nothing that a request holds.

aiohttp's own server quotes the offending line, which may be a cookie, in its answer and in its log.
"""

import asyncio
import resource
import sqlite3
from contextlib import suppress
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong

from previewer.common.errors import PreviewerError

# How long a refused client may go on sending. A close with unread bytes would lose it the answer.
LINGER_SECONDS = 2.0

_MALFORMED = (HttpProcessingError, web.RequestPayloadError)
# The message of any other error may quote a value, as that of `int("...")` does.
_QUOTING_NOTHING = (AttributeError, NameError, OSError, TypeError, sqlite3.Error)


class _Connection(web.RequestHandler):
    _refused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        assert isinstance(self._manager, Server)
        self._manager.make_room()

    @property
    def is_idle(self) -> bool:
        return self._waiter is not None and not self._waiter.done()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if not isinstance(exc, _MALFORMED) or request.writer.output_size:
            return super().handle_error(request, status, exc, message)
        status, refusal = self._explain(exc)
        response = web.json_response(refusal.to_json(), status=status)
        response.force_close()
        self._refused = True
        return response

    def data_received(self, data: bytes) -> None:
        if not self._refused:
            super().data_received(data)

    async def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> tuple[web.StreamResponse, bool]:
        if is_leaving(request) and isinstance(resp, web.Response):
            resp.force_close()
        finished = await super().finish_response(request, resp, start_time)
        if self._refused and (transport := self.transport) and transport.can_write_eof():
            with suppress(OSError):
                transport.write_eof()
                transport.resume_reading()
                await asyncio.sleep(LINGER_SECONDS)
        return finished

    def log_exception(self, *args: Any, **kw: Any) -> None:
        error = kw.pop("exc_info", None)
        if not isinstance(error, _MALFORMED):
            self.logger.error(*args, exc_info=error and _without_values(error), **kw)

    def _explain(self, error: Exception) -> tuple[int, PreviewerError]:
        advice = "In a browser, delete this site's cookies."
        if isinstance(error, LineTooLong):
            limit = f"{self.max_field_size / 1024:.0f} KiB"
            return 431, PreviewerError(
                f"A header of the request, or its URL, is over the limit of {limit}.",
                f"Shorten it. {advice}",
            )
        if isinstance(error, HttpProcessingError) and error.message.startswith("Too many headers"):
            return 431, PreviewerError(
                f"The request has more than the limit of {self.max_headers} headers.", "Send fewer."
            )
        return 400, PreviewerError(
            "The request is not valid HTTP.",
            f"Check its URL and headers for spaces and control characters. {advice}",
        )


class Server(web.Server):
    # Once this is set, each response tells its client to use another connection for the next.
    is_leaving = False

    def make_room(self) -> None:
        """Close the oldest idle connection if there are so many that files could run out.

        A request needs a second file for its guest, and the rest of the server needs some.
        """
        if len(self._connections) > resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3:
            idle = (e for e in self._connections if isinstance(e, _Connection) and e.is_idle)
            if oldest := next(idle, None):
                oldest.force_close()

    def __call__(self) -> web.RequestHandler:
        return _Connection(self, loop=self._loop, **self._kwargs)


def is_leaving(request: web.BaseRequest) -> bool:
    """Whether the server that took the request is about to stop."""
    server = request.protocol._manager
    return isinstance(server, Server) and server.is_leaving


class AppRunner(web.AppRunner):
    async def _make_server(self) -> web.Server:
        usual = await super()._make_server()
        return Server(
            usual.request_handler,
            request_factory=usual.request_factory,
            handler_cancellation=usual.handler_cancellation,
            **usual._kwargs,
        )


class Withheld(Exception):
    """A stand-in for an error in the log, with its type and its traceback."""


def _without_values(error: BaseException, depth: int = 5) -> BaseException:
    """Return a copy of the error and its causes, without messages that may quote a value."""
    words = f": {error}" if isinstance(error, _QUOTING_NOTHING) else ""
    copy = Withheld(type(error).__name__ + words).with_traceback(error.__traceback__)
    if depth and (cause := error.__cause__ or error.__context__):
        copy.__cause__ = _without_values(cause, depth - 1)
    return copy
