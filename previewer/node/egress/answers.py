"""What a guest gets of an answer from a secret's host, and which answers are refused. Pure.

No refusal quotes the answer, which may hold a value. A host that echoes a value can still reveal
its length, as in the answer to HEAD.
"""

import re
from collections.abc import Iterator

import h11

from previewer.node.egress.compression import CODINGS, BadGateway, Decoder, GzipGuard
from previewer.node.egress.mask import Mask
from previewer.node.egress.secrets import Headers, Masks

# Masking changes a body's length. One that is stated to be no longer than this is gathered, so
# that it has a Content-Length again. Any other is passed on in chunks.
GATHERED_BYTES = 1024 * 1024

_DROPPED = (b"content-length", b"transfer-encoding", b"content-encoding", b"accept-ranges")
_UNCODED = (b"", b"identity", b"none", b"utf-8")  # the last two are servers' common mistakes
_STREAM = re.compile(rb"event-?stream|nd-?json|json-?(l|seq)|stream\+json|x-mixed-replace")
_CHARSET = re.compile(rb"charset\s*=\s*[\"']?([^\s\"';,]+)")
# In these character sets, a letter or a digit has its ASCII byte, perhaps among zeros.
_READABLE = re.compile(
    rb"utf[-_]?(8|16|32)|(us-)?ascii|iso[-_]?8859|latin|(windows-|cp)125|binary|none"
    rb"|shift.jis|windows-31j|euc-|gb|big5|koi8"
)


def interim(head: h11.InformationalResponse, masks: Masks) -> h11.InformationalResponse:
    """Return a 1xx response with secrets masked. Refuse an upgrade that could hide a secret."""
    if head.status_code == 101:
        if _value_of(head, b"upgrade") != b"websocket":
            raise BadGateway("The host switched to a protocol other than WebSocket.")
        if _value_of(head, b"sec-websocket-extensions"):
            raise BadGateway("The host wants a compressed WebSocket, which could hide a secret.")
    mask = masks.new()
    headers, reason = _masked(head.headers.raw_items(), mask), mask.finish(head.reason)
    return h11.InformationalResponse(status_code=head.status_code, headers=headers, reason=reason)


class Answer:
    """A filter that turns the events of one final response into masked events for the guest."""

    def __init__(self, method: bytes, head: h11.Response, masks: Masks) -> None:
        self._status = head.status_code
        mask = masks.new(in_error=self._status >= 400)
        self._mask = masks.new(in_error=self._status >= 400, in_rejection=self._status == 401)
        self._reason = mask.finish(head.reason)
        kept = [each for each in head.headers.raw_items() if each[0].lower() not in _DROPPED]
        self._headers = _masked(kept, mask)
        coding, length = _value_of(head, b"content-encoding"), _value_of(head, b"content-length")
        self._decoder = None if coding in _UNCODED else Decoder()
        self._guard = GzipGuard(masks.new())
        self._gathered: bytearray | None = None
        if method == b"HEAD" or self._status in (204, 304):
            # A compressed length would tell what a guest's text has in common with a value.
            self._headers += [(b"Content-Length", length)] if length and not self._decoder else []
            return
        _check(head)
        is_stream = _STREAM.search(_value_of(head, b"content-type"))
        if length and int(length) <= GATHERED_BYTES and not is_stream:
            self._gathered = bytearray()

    def begin(self) -> list[h11.Event]:
        return [self._head([])] if self._gathered is None else []

    def feed(self, data: bytes) -> Iterator[list[h11.Event]]:
        """Yield the guest's events for this data, in a list for each bounded step of work.

        A few compressed bytes can expand to many.
        """
        for decoded in self._decoder.feed(data) if self._decoder else [data]:
            yield from self._feed_decoded(decoded)

    def finish(self, trailers: Headers) -> Iterator[list[h11.Event]]:
        if self._decoder:
            yield from self._feed_decoded(self._decoder.finish())
        events = self._emit(self._mask.finish(self._guard.finish()))
        if (body := self._gathered) is not None:
            events = [self._head([(b"Content-Length", b"%d" % len(body))]), *_data(bytes(body))]
        yield [*events, h11.EndOfMessage(headers=_masked(trailers, self._mask))]

    def _feed_decoded(self, data: bytes) -> Iterator[list[h11.Event]]:
        for piece in self._guard.feed(data) if data else [b""]:
            yield self._emit(self._mask.feed(piece)) if piece else []

    def _emit(self, data: bytes) -> list[h11.Event]:
        if self._gathered is None:
            return _data(data)
        self._gathered += data
        if len(self._gathered) <= GATHERED_BYTES:
            return []
        data, self._gathered = bytes(self._gathered), None
        return [self._head([]), *_data(data)]

    def _head(self, framing: Headers) -> h11.Response:
        headers = self._headers + framing
        return h11.Response(status_code=self._status, headers=headers, reason=self._reason)


def _check(head: h11.Response) -> None:
    # Some APIs count rows with Content-Range. A range of bytes could be any piece of a value.
    extent = _value_of(head, b"content-range")
    if b"bytes" in extent or (head.status_code == 206 and not extent):
        raise BadGateway(
            "The host answered with a part of a body, which could be a part of a secret.",
            "Ask for the whole.",
        )
    if _value_of(head, b"content-encoding") not in (*_UNCODED, *CODINGS):
        raise BadGateway(
            "The host's answer is compressed in a way that could hide a secret.",
            "Only gzip and deflate can be searched.",
        )
    if not all(map(_READABLE.match, _CHARSET.findall(_value_of(head, b"content-type")))):
        raise BadGateway(
            "The host's answer is in a character set that could hide a secret.", "Ask for UTF-8."
        )


def _value_of(head: h11.Response | h11.InformationalResponse, name: bytes) -> bytes:
    return b",".join(text for key, text in head.headers if key == name).lower()


def _masked(headers: Headers, mask: Mask) -> Headers:
    return [(mask.finish(name), mask.finish(text)) for name, text in headers]


def _data(data: bytes) -> list[h11.Event]:
    # h11 would write empty data as the last chunk.
    return [h11.Data(data)] if data else []
