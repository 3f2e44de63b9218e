"""Reading what a request carries, with a limit on its size and on the wait for it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Annotated, TypeVar
from urllib.parse import parse_qsl

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from previewer.common.errors import Invalid, TooLarge

MAX_JSON = 256 * 1024
SILENCE_SECONDS = 30
# The field in which a form carries its idempotency key.
FORM_KEY = "once"

_BODY = web.RequestKey[bytes]("body")

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
# A URL's path, which is always appended to one of our own origins.
Path = Annotated[str, Field(pattern=r"^/[^\x00-\x20\x7f]*$", max_length=16000)]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class BadInput(Invalid):
    def __init__(self, faults: list[tuple[str, str]]) -> None:
        """Each fault is a place in the request, and what is wrong there."""
        listed = "; ".join(map(": ".join, faults))
        super().__init__(f"The request is not valid: {listed}.", "See docs/reference/api.md.")
        self.faults = faults


M = TypeVar("M", bound=Input)


async def query(request: web.Request, model: type[M]) -> M:
    return validate(model, dict(request.query))


async def page_query(request: web.Request, model: type[M]) -> M:
    """Read a page's query, ignoring parameters that links pick up, such as `utm_source`."""
    return validate(model, {k: v for k, v in request.query.items() if k in model.model_fields})


async def body(request: web.Request, model: type[M]) -> M:
    with _validating():
        return model.model_validate_json(await read_body(request))


async def form(request: web.BaseRequest, model: type[M]) -> M:
    fields = await form_fields(request)
    return validate(model, {name: value for name, value in fields.items() if name != FORM_KEY})


async def form_fields(request: web.BaseRequest) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request)).decode(errors="replace")))


def validate(model: type[M], values: object) -> M:
    with _validating():
        return model.model_validate(values)


# In a handler's signature, `Query[Model]` is the query string, checked against that model.
Query = Annotated[M, query]
PageQuery = Annotated[M, page_query]
Body = Annotated[M, body]
Form = Annotated[M, form]


class RawBody:
    """A body that is too large for memory. It is not read until the handler saves it."""

    def __init__(self, request: web.Request) -> None:
        self._request = request

    async def save(self, file: IO[bytes], limit: int) -> None:
        too_large = TooLarge(
            f"The upload is larger than {limit} bytes.",
            "Remove large files, or ask the operator to raise limits.source.",
        )
        if (self._request.content_length or 0) > limit:
            raise too_large
        try:
            while data := await asyncio.wait_for(self._request.content.readany(), SILENCE_SECONDS):
                if file.tell() + len(data) > limit:
                    raise too_large
                await asyncio.to_thread(file.write, data)
        except TimeoutError:
            raise _stalled() from None


def _stalled() -> Invalid:
    return Invalid(f"The request's body stalled for {SILENCE_SECONDS} seconds.", "Send it again.")


async def read_body(request: web.BaseRequest) -> bytes:
    if _BODY not in request:
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                request[_BODY] = await request.clone(client_max_size=MAX_JSON).read()
        except TimeoutError:
            raise _stalled() from None
    return request[_BODY]


@contextmanager
def _validating() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = [
            (".".join(map(str, fault["loc"])) or "the body", fault["msg"])
            for fault in error.errors()[:5]
        ]
        raise BadInput(faults) from None
