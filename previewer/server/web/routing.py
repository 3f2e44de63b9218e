"""Handlers as typed functions: a signature says what its route takes, uses and returns.

Each parameter is one of:

- a `str`, named as in the route's path;
- `Query[Model]`, `Body[Model]` or `Form[Model]`, from `inputs`;
- `Annotated[T, Provider(function)]`, for what that function returns;
- any other type, for the part that is registered under it.
"""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NewType, TypeVar, get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import to_jsonable_python

from previewer.server.model import Scope
from previewer.server.web import inputs

Parts = Mapping[object, Any]
Function = Callable[..., Awaitable[Any]]
Path = Mapping[str, str]
F = TypeVar("F", bound=Function)
T = TypeVar("T")

PlainText = NewType("PlainText", web.StreamResponse)
Picture = NewType("Picture", web.Response)
PLAIN_TEXT = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}

_dumps = partial(json.dumps, default=to_jsonable_python)


@dataclass(frozen=True)
class Provider:
    """A value that is made for each request. The function's parameters are like a handler's."""

    function: Callable[..., Any]


@dataclass(frozen=True)
class Signature:
    """A handler's parameters and result, as its annotations declare them."""

    # By parameter: its type, or its provider.
    parts: dict[str, object]
    # By parameter: the function that reads it from the request, and its model.
    models: dict[str, tuple[Function, type[inputs.Input]]]
    result: object

    def model(self, read: Function) -> type[inputs.Input] | None:
        return next((model for each, model in self.models.values() if each is read), None)


@cache
def signature_of(function: Callable[..., Any]) -> Signature:
    annotated = function.__init__ if inspect.isclass(function) else function
    parts = get_type_hints(annotated, include_extras=True)
    result, models = parts.pop("return"), {}
    for name, hint in list(parts.items()):
        match getattr(hint, "__metadata__", None):
            case (Provider() as provider,):
                parts[name] = provider
            case (read,):
                models[name] = (read, parts.pop(name).__origin__)
    return Signature(parts, models, result)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Function
    # The status of a success, unless the handler makes its own response.
    status: int = 200
    # The scope that a limited token needs. With None, every limited token is refused.
    scope: Scope | None = None

    @property
    def streams_its_body(self) -> bool:
        return inputs.RawBody in signature_of(self.handler).parts.values()

    def bind(self, parts: Parts) -> Handler:
        """Return the aiohttp handler. A missing part stops the server's start, not a request."""
        self._check(self.handler, parts)

        async def handle(request: web.Request) -> web.StreamResponse:
            result = await _call(self.handler, parts, request, request.match_info)
            if isinstance(result, web.StreamResponse):
                return result
            if result is None:
                return web.Response(status=self.status)
            headers = {"Cache-Control": "no-store"}
            return web.json_response(result, status=self.status, headers=headers, dumps=_dumps)

        return handle

    def _check(self, function: Callable[..., Any], parts: Parts) -> None:
        for name, kind in signature_of(function).parts.items():
            if isinstance(part := parts.get(kind, kind), Provider):
                self._check(part.function, parts)
            elif not (f"{{{name}}}" in self.path if kind is str else kind in {*parts, web.Request}):
                raise TypeError(f"Nothing provides `{name}` for {self.method} {self.path}.")


class Routes(list[Route]):
    """A list of routes, which decorators fill: `@routes.post("/previews", scope="create")`."""

    def add(
        self, method: str, path: str, status: int = 200, scope: Scope | None = None
    ) -> Callable[[F], F]:
        def register(handler: F) -> F:
            self.append(Route(method, path, handler, status, scope))
            return handler

        return register

    def get(self, path: str, status: int = 200, scope: Scope | None = None) -> Callable[[F], F]:
        return self.add("GET", path, status, scope)

    def post(self, path: str, status: int = 200, scope: Scope | None = None) -> Callable[[F], F]:
        return self.add("POST", path, status, scope)

    def put(self, path: str, status: int = 200, scope: Scope | None = None) -> Callable[[F], F]:
        return self.add("PUT", path, status, scope)

    def patch(self, path: str, status: int = 200, scope: Scope | None = None) -> Callable[[F], F]:
        return self.add("PATCH", path, status, scope)

    def delete(self, path: str, status: int = 204, scope: Scope | None = None) -> Callable[[F], F]:
        return self.add("DELETE", path, status, scope)


class Handlers:
    """A page's way to call the API's handlers, with the same rights, checks and audit trail."""

    def __init__(self, parts: Parts, request: web.Request) -> None:
        self._parts = parts
        self._request = request

    async def call(
        self, handler: Callable[..., Awaitable[T]], asked: object = None, **path: str
    ) -> T:
        """Call an API handler for this request.

        `asked` stands for the handler's body or query, and `path` for the parameters that this
        page's path lacks.
        """
        signature, path = signature_of(handler), {**self._request.match_info, **path}
        parts = await _gather(signature, self._parts, self._request, path)
        given = {
            name: inputs.validate(model, asked) for name, (_, model) in signature.models.items()
        }
        return await handler(**parts, **given)


async def _gather(
    signature: Signature, parts: Parts, request: web.Request, path: Path
) -> dict[str, object]:
    return {
        name: path[name] if kind is str else await _part(kind, parts, request, path)
        for name, kind in signature.parts.items()
    }


async def _call(
    function: Callable[..., Any], parts: Parts, request: web.Request, path: Path
) -> Any:
    signature = signature_of(function)
    gather_parts = partial(_gather, signature, parts, request, path)

    # Providers authorise, so they come before anything is read from the caller.
    arguments = await gather_parts()
    given = {name: await read(request, model) for name, (read, model) in signature.models.items()}
    if given and request.body_exists:
        # The caller chose how long the body took, and may have lost access meanwhile.
        arguments = await gather_parts()
    result = function(**arguments, **given)
    return await result if inspect.isawaitable(result) else result


async def _part(kind: object, parts: Parts, request: web.Request, path: Path) -> object:
    if kind is web.Request:
        return request
    part = parts.get(kind, kind)
    return await _call(part.function, parts, request, path) if isinstance(part, Provider) else part
