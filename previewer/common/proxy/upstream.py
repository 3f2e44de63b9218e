"""Connections to a guest's ports, kept alive between requests.

These use aiohttp's client protocol without its session, which would normalise URLs, add headers
and take WebSockets apart, and would cost more than the rest of a request's handling.
"""

import asyncio
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable

from aiohttp import ClientPayloadError, StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import RawResponseMessage

from previewer.common.errors import NodeAway, PreviewerError
from previewer.common.proxy import limits

Dial = Callable[[int], Awaitable[socket.socket]]

# App servers close idle connections after as little as two seconds. A request that cannot be sent
# twice takes only a connection that is well clear of that race.
_SURELY_OPEN_SECONDS = 1.0
_REDIAL_SECONDS = 0.1


class Unreachable(Exception):
    """A failure to connect to a guest's port."""


class Connection(ResponseHandler):
    """A connection that reads one response per request, and hangs up on a guest that sends more."""

    def __init__(self) -> None:
        super().__init__(asyncio.get_running_loop())
        self.heard = False
        self.opened_at = self.idle_since = asyncio.get_running_loop().time()
        self._expecting = False
        self._body: StreamReader | None = None

    def expect_response(self, method: str) -> None:
        self.heard, self._expecting, self._body = False, True, None
        self.set_response_params(
            skip_payload=method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_bufsize=limits.BUFFER_BYTES,
            max_line_size=limits.HEADER_BYTES,
            max_field_size=limits.HEADER_BYTES,
            max_headers=limits.HEADERS,
        )

    @property
    def reusable(self) -> bool:
        return self.is_connected() and not self.should_close

    def data_received(self, data: bytes) -> None:
        if data and self._expecting:
            # The head goes in alone, so that it survives a body that should not be there.
            # Many small servers send one in answer to HEAD.
            self.heard = True
            head, blank_line, data = data.partition(b"\r\n\r\n")
            super().data_received(head + blank_line)
            if not data:
                return
        if data and not (self._expecting or self.upgraded or self._in_body()):
            self.abort()
        else:
            super().data_received(data)

    def feed_data(self, data: tuple[RawResponseMessage, StreamReader], size: int = 0) -> None:
        message, body = data
        if not self._expecting:
            self.force_close()
            return
        if message.code >= 200 or message.code == 101:
            self._expecting, self._body = False, body
        super().feed_data(data, size)

    def set_exception(self, exc: BaseException, *cause: BaseException) -> None:
        # aiohttp tells only the reader of heads about a malformed chunk.
        self._fail_body()
        super().set_exception(exc, *cause)

    def connection_lost(self, exc: BaseException | None) -> None:
        # aiohttp takes even a reset for the end of a body that has no stated length.
        if exc is not None:
            self._fail_body()
        super().connection_lost(exc)

    def _in_body(self) -> bool:
        return self._body is not None and not self._body.is_eof()

    def _fail_body(self) -> None:
        if self._body is not None and self._in_body():
            self._body.set_exception(ClientPayloadError("The response was cut short."))


class ConnectionPool:
    """The connections to one guest. None may outlive a sleep or a restore."""

    def __init__(self, dial: Dial) -> None:
        self._dial = dial
        self._loop = asyncio.get_running_loop()
        # For each port, oldest first, with the timer that will close each.
        self._idle: defaultdict[int, dict[Connection, asyncio.TimerHandle]] = defaultdict(dict)
        self._closed = False

    def take(self, port: int, *, repeatable: bool) -> Connection | None:
        """Return an idle connection, if any.

        A request that is not repeatable needs a recent one.
        """
        idle = self._idle[port]
        while idle:
            connection, expiry = idle.popitem()
            expiry.cancel()
            unused = self._loop.time() - connection.idle_since
            if connection.reusable and (repeatable or unused < _SURELY_OPEN_SECONDS):
                return connection
            connection.abort()
        return None

    async def connect(self, port: int) -> Connection:
        """Return a new connection, after waiting for a node that is away."""
        last_try = self._loop.time() + limits.NODE_SECONDS
        while True:
            try:
                async with asyncio.timeout(limits.DIAL_SECONDS):
                    sock = await self._dial(port)
                    return (await self._loop.create_connection(Connection, sock=sock))[1]
            except (PreviewerError, OSError) as error:
                if not isinstance(error, NodeAway) or self._loop.time() > last_try:
                    raise Unreachable(str(error)) from error
            await asyncio.sleep(_REDIAL_SECONDS)

    def give_back(self, port: int, connection: Connection) -> None:
        idle, end = self._idle[port], connection.opened_at + limits.REUSE_SECONDS
        is_full, connection.idle_since = len(idle) >= limits.IDLE_CONNECTIONS, self._loop.time()
        if self._closed or is_full or not connection.reusable or connection.idle_since >= end:
            connection.abort()
        else:
            idle[connection] = self._loop.call_at(end, self._discard, port, connection)

    def close(self) -> None:
        self._closed = True
        for port, idle in self._idle.items():
            for connection in list(idle):
                self._discard(port, connection)

    def _discard(self, port: int, connection: Connection) -> None:
        self._idle[port].pop(connection).cancel()
        connection.abort()
