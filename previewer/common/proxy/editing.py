"""Editors, which change a request on its way to a guest, and the response on its way back."""

import zlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from aiohttp import ClientPayloadError

from previewer.common.proxy import limits
from previewer.common.proxy.headers import Headers, values_of, without

Body = AsyncIterator[bytes]
BodyFilter = Callable[[Body], Body]


@dataclass
class Answer:
    """A response of which nothing has been sent yet."""

    status: int
    fields: Headers
    # The body passes through these in order.
    filters: list[BodyFilter] = field(default_factory=list)

    def header(self, name: str) -> str:
        """Return a header's value in lower case, or "" if there is none."""
        return ",".join(values_of(self.fields, name)).strip().lower()

    def replace_header(self, name: str, value: str) -> None:
        self.fields = [*without(self.fields, name.lower()), (name, value)]

    def forbid_caching(self) -> None:
        self.fields = without(self.fields, "expires", "etag", "last-modified")
        self.replace_header("Cache-Control", "no-store")

    def decode(self) -> bool:
        """Undo gzip, and return whether a filter would now get the whole body as plain bytes."""
        if self.status == 206:
            return False
        if self.header("content-encoding") == "gzip":
            self.fields = without(self.fields, "content-encoding")
            self.filters.append(_gunzip)
        return self.header("content-encoding") in ("", "identity")


class Editor:
    """The hooks of one change to an exchange. The base class changes nothing."""

    # An editor that may refuse the final response turns this off, so that nothing precedes it.
    passes_interim_responses = True
    # Whether a short request's body is read whole, for `request_body`.
    edits_request_body = False

    def target(self, target: str) -> str:
        return target

    def request(self, fields: Headers) -> Headers:
        return fields

    def request_body(self, body: bytes) -> bytes:
        """Return a request's body. This is called only if `edits_request_body` is set."""
        return body

    def response(self, answer: Answer) -> None:
        """Change the answer, or raise to refuse it. The client then gets nothing of it."""


def asking_for_plain_body(fields: Headers) -> Headers:
    """Return a request's headers, changed so that the app sends its whole body uncompressed."""
    kept = without(fields, "accept-encoding", "if-none-match", "if-modified-since")
    return [*kept, ("Accept-Encoding", "identity")]


async def read_head(body: Body, size: int) -> bytes:
    """Take whole chunks from the body until there are that many bytes, or it has ended."""
    head = b""
    while len(head) < size and (chunk := await anext(body, None)) is not None:
        head += chunk
    return head


async def _gunzip(body: Body) -> Body:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        async for chunk in body:
            # The limit keeps one small chunk from becoming a huge one.
            while plain := inflater.decompress(chunk, limits.BUFFER_BYTES):
                yield plain
                chunk = inflater.unconsumed_tail
    except zlib.error as error:
        raise ClientPayloadError("the body is not gzip") from error
