"""One request passed to a guest, and its response passed back."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from aiohttp import ClientError, EofStream, HttpVersion11, StreamReader, web
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter
from aiohttp.http_exceptions import LineTooLong
from multidict import CIMultiDict

from previewer.common.hang_ups import RESET_ON_CLOSE, on_hang_up
from previewer.common.protocol import Route, Site
from previewer.common.proxy import headers, limits
from previewer.common.proxy.editing import Answer, Body, Editor
from previewer.common.proxy.refusals import is_leaving
from previewer.common.proxy.routes import Address
from previewer.common.proxy.tunnel import copy, tunnel
from previewer.common.proxy.upstream import Connection, ConnectionPool

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_ENDLESS_TYPES = ("text/event-stream", "multipart/x-mixed-replace")
_MALFORMED = "Its status line or one of its headers is not valid HTTP."
# This is set once any part of a request may have reached the app.
SENT = web.RequestKey[bool]("sent")
# This is set on a WebSocket or a stream, for whose end a server that stops does not wait.
ENDLESS = web.RequestKey[bool]("endless")


class BadResponse(Exception):
    """The error for an app that hung up, or whose response cannot be passed on."""


class RefusedResponse(BadResponse):
    """The error for a response that the app did send. Its message says why, and quotes nothing."""


class Relayed(web.StreamResponse):
    """A response that is already on the wire, without the headers that aiohttp would add."""

    def __init__(self, keep_alive: bool) -> None:
        super().__init__()
        self._keep_alive = keep_alive

    async def prepare(self, request: web.BaseRequest) -> None:
        pass

    async def write_eof(self, data: bytes = b"") -> None:
        pass


def server_options() -> dict[str, Any]:
    """Return the options for an aiohttp server that passes its requests to guests."""
    return {
        "access_log": None,
        "auto_decompress": False,
        "handler_cancellation": True,
        "keepalive_timeout": limits.CLIENT_IDLE_SECONDS,
        "max_line_size": limits.HEADER_BYTES,
        "max_field_size": limits.HEADER_BYTES,
        "max_headers": limits.HEADERS,
        "read_bufsize": limits.BUFFER_BYTES,
    }


def target_of(request: web.BaseRequest) -> str:
    """Return the path and query as sent. A client that expects a proxy sends a whole URL."""
    target = request.raw_path
    return target if target[0] in "/*" else request.rel_url.raw_path_qs or "/"


class Exchange:
    def __init__(
        self,
        request: web.BaseRequest,
        address: Address,
        site: Site,
        route: Route,
        pool: ConnectionPool,
        *,
        on_endless: Callable[[], None] = lambda: None,
        editors: Sequence[Editor] = (),
    ) -> None:
        """Prepare the exchange. `on_endless` is called for a WebSocket or an endless stream.

        The first of the editors is the nearest to the app.
        """
        self._request = request
        self._address = address
        self._site = site
        self._route = route
        self._pool = pool
        self._on_endless = on_endless
        self._editors = editors
        self._loop = asyncio.get_running_loop()
        self._timeout_seconds = limits.FIRST_BYTE_SECONDS
        self._deadline = asyncio.timeout(self._timeout_seconds)
        self._upload: asyncio.Task[bool] | None = None
        self._responding = False
        self._websocket = (
            request.headers.get("Upgrade", "").lower() == "websocket"
            and "upgrade" in request.headers.get("Connection", "").lower()
            and request.method == "GET"
            and not request.body_exists
        )

    async def run(self) -> web.StreamResponse:
        """Pass the request to the guest, and its response to the client.

        Raise Unreachable, BadResponse or TimeoutError, after cutting off a response that had begun.
        """
        try:
            async with self._deadline:
                return await self._run()
        except BaseException as error:
            if self._responding:
                self._cut_short()
            if isinstance(error, ClientError | EofStream | HttpProcessingError | ConnectionError):
                raise BadResponse(type(error).__name__) from error
            raise

    async def _run(self) -> web.StreamResponse:
        port = self._route.port
        repeatable = self._request.method in SAFE_METHODS and not self._request.body_exists
        if (guest := self._pool.take(port, repeatable=repeatable)) is not None:
            try:
                return await self._round_trip(guest)
            except (ClientError, ConnectionError):
                # The app may have closed the idle connection just as the request left.
                if guest.heard or not repeatable:
                    raise
        return await self._round_trip(await self._pool.connect(port))

    async def _round_trip(self, guest: Connection) -> web.StreamResponse:
        try:
            await self._send_request(guest)
            response = await self._relay_response(guest)
            if self._upload is None or (self._upload.done() and self._upload.result()):
                self._pool.give_back(self._route.port, guest)
            else:
                guest.abort()
            return response
        except BaseException:
            guest.abort()
            raise
        finally:
            if self._upload is not None and self._upload.cancel():
                # aiohttp reads what is left of the body next, and a body has one reader at a time.
                await asyncio.wait([self._upload])

    async def _send_request(self, guest: Connection) -> None:
        request = self._request
        peer = request.remote or "127.0.0.1"
        target, fields = target_of(request), list(request.headers.items())
        for editor in reversed(self._editors):
            target, fields = editor.target(target), editor.request(fields)
        fields = headers.to_guest(CIMultiDict(fields), self._address, self._route, peer)
        edited = await self._edited_body() if request.body_exists else None
        if edited is not None:
            fields = headers.without(fields, "content-length")
            fields.append(("Content-Length", str(len(edited))))
        request[SENT] = True
        if self._websocket:
            fields += headers.WEBSOCKET
        if chunked := "Transfer-Encoding" in request.headers:
            fields.append(("Transfer-Encoding", request.headers["Transfer-Encoding"]))
        head = headers.encode_head(f"{request.method} {target} HTTP/1.1", fields)

        guest.expect_response(request.method)
        writer = StreamWriter(guest, self._loop)
        if request.content.is_eof() and not chunked:
            await writer.write(head + (edited or request.content.read_nowait()), drain=False)
            return
        await writer.write(head, drain=False)
        if chunked:
            writer.enable_chunking()
        # An app may answer before it has read the body, or while it reads.
        self._upload = asyncio.create_task(self._send_body(guest, writer))
        if (transport := request.transport) and (client := transport.get_extra_info("socket")):
            on_hang_up(client, transport.abort, during=self._upload)

    async def _edited_body(self) -> bytes | None:
        """Read the request's body and return it edited, if it is short and an editor wants it."""
        request = self._request
        is_short = 0 < (request.content_length or 0) <= limits.EDITED_BODY_BYTES
        editors = [each for each in self._editors if each.edits_request_body] if is_short else []
        if not editors or "Expect" in request.headers:
            return None
        body = await request.content.read()
        for editor in reversed(editors):
            body = editor.request_body(body)
        return body

    async def _send_body(self, guest: Connection, writer: StreamWriter) -> bool:
        try:
            await copy(self._request.content.iter_any(), writer, self._note_progress)
            await writer.write_eof()
        except ConnectionError:
            return False
        except (web.RequestPayloadError, HttpProcessingError):
            guest.abort()
            return False
        return True

    async def _relay_response(self, guest: Connection) -> web.StreamResponse:
        message, body = await self._final_head(guest)
        self._timeout_seconds = limits.SILENCE_SECONDS
        if message.code != 101:
            return await self._relay_body(message, body)
        if not (self._websocket and guest.upgraded):
            raise RefusedResponse("It switches protocols, and the request did not ask for that.")
        self._note_endless()
        await self._begin(_head(message, self._edit(message).fields + headers.WEBSOCKET))
        self._note_progress()
        await tunnel(self._request, guest, self._note_progress)
        return Relayed(keep_alive=False)

    async def _final_head(self, guest: Connection) -> tuple[RawResponseMessage, StreamReader]:
        """Return the final response's head and body, after passing on interim responses.

        So the app itself answers `Expect: 100-continue`.
        """
        for _ in range(limits.INTERIM_RESPONSES + 1):
            try:
                message, body = await guest.read()
            except HttpProcessingError as error:
                raise RefusedResponse(_explain(error)) from None
            if message.code < 100 or not headers.is_well_formed(message.reason, message.headers):
                raise RefusedResponse(_MALFORMED)
            if message.code >= 200 or message.code == 101:
                return message, body
            passes = all(each.passes_interim_responses for each in self._editors)
            if passes and self._request.version >= HttpVersion11:
                await self._request.writer.write(_head(message, self._edit(message).fields))
        raise RefusedResponse(f"It has over {limits.INTERIM_RESPONSES} interim (1xx) responses.")

    async def _relay_body(self, message: RawResponseMessage, body: StreamReader) -> Relayed:
        request, writer = self._request, self._request.writer
        modern = request.version >= HttpVersion11
        bodiless = request.method == "HEAD" or message.code in (204, 304)
        answer = self._edit(message)
        fields, filters = answer.fields, () if bodiless else answer.filters
        if answer.filters:
            fields = headers.without(fields, "content-length")
        chunked = modern and not bodiless and (filters or "Content-Length" not in message.headers)
        keep_alive = modern and request.keep_alive and request.content.is_eof()
        keep_alive = keep_alive and not is_leaving(request)
        framing = [("Transfer-Encoding", "chunked")] if chunked else []
        if not keep_alive:
            framing.append(("Connection", "close"))
        if message.headers.get("Content-Type", "").lower().startswith(_ENDLESS_TYPES):
            self._note_endless()

        head = _head(message, fields + framing)
        if body.is_eof() and not (chunked or filters):
            await self._begin(head + body.read_nowait())
        else:
            await self._begin(head)
            if chunked:
                writer.enable_chunking()
            self._note_progress()
            chunks: Body = body.iter_any()
            for each in filters:
                chunks = each(chunks)
            await copy(chunks, writer, self._note_progress)
        await writer.write_eof()
        return Relayed(keep_alive)

    def _edit(self, message: RawResponseMessage) -> Answer:
        fields = headers.to_client(message.headers, self._address, self._site, self._route)
        answer = Answer(message.code, fields)
        for editor in self._editors:
            editor.response(answer)
        return answer

    async def _begin(self, data: bytes) -> None:
        self._responding = True
        await self._request.writer.write(data)

    def _note_endless(self) -> None:
        self._request[ENDLESS] = True
        self._on_endless()

    def _note_progress(self) -> None:
        if not self._deadline.expired():
            self._deadline.reschedule(self._loop.time() + self._timeout_seconds)

    def _cut_short(self) -> None:
        if (transport := self._request.transport) is None:
            return
        if self._request.version < HttpVersion11:
            # HTTP/1.0 has no chunks, so only a reset tells its client that the body was cut.
            with suppress(OSError):
                transport.get_extra_info("socket").setsockopt(*RESET_ON_CLOSE)
        transport.abort()


def _explain(error: HttpProcessingError) -> str:
    """Say why a response's head was not read. aiohttp's own message may quote a cookie."""
    if isinstance(error.__cause__, LineTooLong):
        limit = limits.HEADER_BYTES // 1024
        return f"One of its headers, such as a cookie, is over the limit of {limit} KiB."
    if error.message.startswith("Too many headers"):
        return f"It has more than the limit of {limits.HEADERS} headers."
    return _MALFORMED


def _head(message: RawResponseMessage, fields: headers.Headers) -> bytes:
    return headers.encode_head(f"HTTP/1.1 {message.code} {message.reason}", fields)
