"""HTTPS to a secret's host: the one place where the node opens a guest's TLS to the outside.

It speaks HTTP/1.1 and WebSockets, so gRPC does not work. Nor does resuming a download, since a
range could be a piece of a value.
"""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import h11

from previewer.common.errors import Invalid, PreviewerError, Unavailable
from previewer.node.egress.answers import Answer, interim
from previewer.node.egress.compression import BadGateway
from previewer.node.egress.mask import TRACER
from previewer.node.egress.policy import HTTPS_PORT, Policy
from previewer.node.egress.rate_limit import RateLimit
from previewer.node.egress.secrets import Headers, Masks, RateLimited
from previewer.node.egress.tls import accept, context_for
from previewer.node.egress.websocket import masked_frames

CHUNK = 64 * 1024
BATCH = 64
HANDSHAKE_SECONDS = 30
# With these headers, a guest could ask for an answer in which a value cannot be found.
_NOT_PASSED = (
    *(b"accept-encoding", b"accept-charset", b"te", b"sec-websocket-extensions"),
    *(b"if-range", b"request-range", b"upgrade", b"connection", TRACER[0].lower()),
)


class Misdirected(PreviewerError):
    status = 421


class _Peer:
    """One side's stream, and the state of HTTP on it."""

    def __init__(
        self, role: Any, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.http = h11.Connection(role)
        self.reader = reader
        self.writer = writer
        self._unsent: list[bytes] = []
        self._events = 0
        self._aborted = False
        # asyncio does this only for the sockets that it makes. A guest's under gVisor is not TCP.
        with suppress(OSError):
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def receive(self, sink: "_Peer") -> Any:
        """Return the next HTTP event. The sink's queue is sent, as one packet, before any wait."""
        self._events += 1
        if self._events % BATCH == 0:
            # One read can hold thousands of tiny chunks, and other machines share this loop.
            await sink.flush()
            await asyncio.sleep(0)
        while (event := self.http.next_event()) is h11.NEED_DATA:
            await sink.flush()
            data = await self.reader.read(CHUNK)
            if self._aborted:
                # An abort must not pass for the end of a body, or a guest could cut an echo in two.
                raise ConnectionAbortedError
            self.http.receive_data(data)
        return event

    def abort(self) -> None:
        self._aborted = True
        self.writer.transport.abort()

    def queue(self, *events: h11.Event) -> None:
        self._unsent += [self.http.send(each) or b"" for each in events]

    async def flush(self) -> None:
        data, self._unsent = b"".join(self._unsent), []
        if data:
            self.writer.write(data)
            await self.writer.drain()


class Injection:
    """A guest's connection to a secret's host. The rules are read anew for each request on it."""

    def __init__(
        self,
        policy: Policy,
        limit: RateLimit,
        name: str,
        port: int,
        connect: Callable[[], Awaitable[socket.socket]],
    ) -> None:
        self._policy = policy
        self._limit = limit
        self._name = name
        self._port = port
        self._connect = connect
        self._server: _Peer | None = None

    async def serve(self, stream: socket.socket) -> None:
        context = await context_for(self._policy, self._limit, self._name)
        guest = _Peer(h11.SERVER, *await accept(stream, context))
        gone = asyncio.create_task(self._hang_up_after(guest))
        try:
            with suppress(h11.ProtocolError, OSError):
                while await self._exchange(guest):
                    pass
                guest.writer.close()
                await asyncio.wait_for(gone, HANDSHAKE_SECONDS)
        finally:
            gone.cancel()
            for each in filter(None, (guest, self._server)):
                each.abort()

    async def _hang_up_after(self, guest: _Peer) -> None:
        """Abort the server's connection once the guest's closes, so no silent server is awaited."""
        with suppress(OSError):
            await guest.writer.wait_closed()
        if self._server:
            self._server.abort()

    async def _exchange(self, guest: _Peer) -> bool:
        """Serve one request, and return whether another may follow on this connection."""
        if not isinstance(request := await guest.receive(guest), h11.Request):
            return False
        try:
            return await self._forward(guest, request)
        except PreviewerError as refusal:
            if guest.http.our_state is not h11.SEND_RESPONSE:
                raise ConnectionAbortedError from refusal
            await _refuse(guest, request, refusal)
            return False

    async def _forward(self, guest: _Peer, request: h11.Request) -> bool:
        await self._limit.wait()
        self._check(request)
        server = await self._open()
        rules = self._policy.secrets_for(self._name, self._port)
        headers, masks = self._policy.secrets.inject(rules, request.target, _passed_on(request))
        server.queue(h11.Request(method=request.method, target=request.target, headers=headers))
        # A server may answer before it has read the body, or while it reads.
        upload = asyncio.create_task(_upload(guest, server))
        try:
            switched = await _respond(server, guest, request.method, masks)
            await guest.flush()
            if switched:
                await upload
                await _tunnel(guest, server, masks)
        finally:
            upload.cancel()
        if switched or {*guest.http.states.values(), *server.http.states.values()} != {h11.DONE}:
            return False
        for each in (guest, server):
            each.http.start_next_cycle()
        return True

    def _check(self, request: h11.Request) -> None:
        """Refuse a request that names another host, could echo a secret, or has two lengths.

        One address can serve many names, and another tenant must not get the value.
        """
        own = [f"{self._name}:{self._port}", *([self._name] if self._port == HTTPS_PORT else [])]
        host = dict(request.headers).get(b"host", b"").decode("latin-1").lower()
        if host not in own or not request.target.startswith(b"/"):
            raise Misdirected(f"A request to {self._name} must name that host, and only a path.")
        if request.method.upper() in (b"TRACE", b"TRACK", b"CONNECT"):
            raise Invalid("That method would echo a secret, or get round its checks.")
        if {b"content-length", b"transfer-encoding"} <= dict(request.headers).keys():
            raise Invalid("The request gives its length in two ways.")

    async def _open(self) -> _Peer:
        if self._server and not (self._server.reader.at_eof() or self._server.writer.is_closing()):
            return self._server
        if self._server:
            self._server.abort()
        try:
            streams = await asyncio.open_connection(
                sock=await self._connect(),
                ssl=_verifying(),
                server_hostname=self._name,
                ssl_handshake_timeout=HANDSHAKE_SECONDS,
            )
        except OSError as error:
            raise BadGateway(f"No verified connection to {self._name}: {error}") from error
        self._server = _Peer(h11.CLIENT, *streams)
        return self._server


def _passed_on(request: h11.Request) -> Headers:
    """Return the request's headers, without those that ask for a part or an encoding of a body."""
    headers = [
        (name, text)
        for name, text in request.headers.raw_items()
        if name.lower() not in _NOT_PASSED
        # HTTP lets a server ignore a range, so clients expect the whole body as well.
        and not (name.lower() == b"range" and b"bytes" in text.lower())
    ]
    given = dict(request.headers)
    if given.get(b"upgrade", b"").lower() == b"websocket":
        headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    elif b"close" in given.get(b"connection", b"").lower():
        headers.append((b"Connection", b"close"))
    return [*headers, (b"Accept-Encoding", b"identity")]


@cache
def _verifying() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


async def _upload(guest: _Peer, server: _Peer) -> None:
    try:
        while isinstance(event := await guest.receive(server), h11.Data):
            server.queue(event)
        server.queue(h11.EndOfMessage())
        await server.flush()
    except (h11.ProtocolError, OSError):
        server.abort()


async def _respond(server: _Peer, guest: _Peer, method: bytes, masks: Masks) -> bool:
    """Pass on the host's answer, and return whether it has opened a WebSocket."""
    answer = None
    try:
        while isinstance(head := await server.receive(guest), h11.InformationalResponse):
            guest.queue(interim(head, masks))
            if head.status_code == 101:
                return True
        answer = Answer(method, head, masks)
        guest.queue(*answer.begin())
        while isinstance(event := await server.receive(guest), h11.Data):
            await _queue_steps(guest, answer.feed(bytes(event.data)))
    except h11.RemoteProtocolError:
        if answer is None and server.http.trailing_data == (b"", True):
            raise  # the host closed an idle connection, and clients retry when they see the same
        raise BadGateway("The host's answer broke off, or is not HTTP that can be read.") from None
    await _queue_steps(guest, answer.finish(event.headers.raw_items()))
    return False


async def _queue_steps(guest: _Peer, steps: Iterable[list[h11.Event]]) -> None:
    for index, events in enumerate(steps):
        guest.queue(*events)
        if index:
            await guest.flush()
            await asyncio.sleep(0)


async def _tunnel(guest: _Peer, server: _Peer, masks: Masks) -> None:
    async def to_server() -> None:
        with suppress(OSError):
            server.writer.write(guest.http.trailing_data[0])
            while data := await guest.reader.read(CHUNK):
                server.writer.write(data)
                await server.writer.drain()
        server.writer.close()

    async def to_guest() -> None:
        with suppress(OSError):
            async for frame in masked_frames(server.reader, server.http.trailing_data[0], masks):
                guest.writer.write(frame)
                await guest.writer.drain()
                await asyncio.sleep(0)  # one read can hold thousands of frames
        guest.writer.close()

    await asyncio.gather(to_server(), to_guest())


async def _refuse(guest: _Peer, request: h11.Request, refusal: PreviewerError) -> None:
    body = f"previewer: {refusal}\n".encode()
    headers = [("Content-Length", str(len(body))), ("Connection", "close")]
    headers += [("Retry-After", "1")] if isinstance(refusal, RateLimited | Unavailable) else []
    head = h11.Response(status_code=refusal.status, headers=headers)
    guest.queue(head, *([] if request.method == b"HEAD" else [h11.Data(body)]), h11.EndOfMessage())
    await guest.flush()
