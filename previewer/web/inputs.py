"""Reading what a request carries, with a limit on its size and on the wait for it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Annotated, TypeVar
from urllib.parse import parse_qsl

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from previewer.errors import Invalid, TooLarge

MAX_JSON = 256 * 1024
SILENCE_SECONDS = 30

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


M = TypeVar("M", bound=Input)


async def query(request: web.Request, model: type[M]) -> M:
    with _validating():
        return model.model_validate(dict(request.query))


async def body(request: web.Request, model: type[M]) -> M:
    with _validating():
        return model.model_validate_json(await _read(request))


async def form(request: web.Request, model: type[M]) -> M:
    with _validating():
        return model.model_validate(
            dict(parse_qsl((await _read(request)).decode(errors="replace")))
        )


# In a handler's signature, `Query[Model]` is the query string, checked against that model.
Query = Annotated[M, query]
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


async def _read(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            return await request.clone(client_max_size=MAX_JSON).read()
    except TimeoutError:
        raise _stalled() from None


@contextmanager
def _validating() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'the body'}: {fault['msg']}"
            for fault in error.errors()[:5]
        )
        message = f"The request is not valid: {'; '.join(faults)}."
        raise Invalid(message, "See docs/api.md.") from None
