"""The API's OpenAPI description, made from its handlers' signatures and docstrings."""

import inspect
import re
from collections.abc import Iterable
from typing import Any

from aiohttp import web
from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from previewer import __version__
from previewer.server.web import inputs
from previewer.server.web.idempotency import HEADER
from previewer.server.web.routing import Picture, PlainText, Route, signature_of

Json = dict[str, Any]


class Error(BaseModel):
    error: str
    hint: str | None


class _Schemas(GenerateJsonSchema):
    """A schema generator that publishes `PreviewJson` under the manual's name, `PreviewView`."""

    def normalize_name(self, name: str) -> str:
        return re.sub(r"Json\b", "View", super().normalize_name(name))


def describe(url: str, routes: Iterable[Route]) -> Json:
    schemas: Json = {}
    paths: Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "previewer", "version": __version__},
        "servers": [{"url": f"{url}/api/v1"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: Json) -> Json:
    signature = signature_of(route.handler)
    summary, _, details = (inspect.getdoc(route.handler) or "").partition("\n\n")
    operation: Json = {
        "operationId": route.handler.__name__,
        "summary": summary.removesuffix("."),
        "parameters": _parameters(route.path, signature.model(inputs.query)),
        "responses": {
            str(route.status): {"description": "Done", **_content(signature.result, schemas)},
            "default": {"description": "Refused", **_content(Error, schemas)},
        },
    }
    if route.method != "GET":
        key = {"name": HEADER, "in": "header", "required": False, "schema": {"type": "string"}}
        operation["parameters"].append(key)
    if details:
        operation["description"] = details
    if body := inputs.RawBody if route.streams_its_body else signature.model(inputs.body):
        operation["requestBody"] = {"required": True, **_content(body, schemas)}
    return operation


def _parameters(path: str, query: type[BaseModel] | None) -> list[Json]:
    found = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    schema = query.model_json_schema() if query else {"properties": {}}
    return found + [
        {
            "name": name,
            "in": "query",
            "required": name in schema.get("required", ()),
            "schema": each,
        }
        for name, each in schema["properties"].items()
    ]


def _content(kind: Any, schemas: Json) -> Json:
    if kind in (type(None), web.WebSocketResponse):
        return {}
    if kind is Picture:
        return {"content": {"image/webp": {}}}
    if kind in (PlainText, inputs.RawBody):
        return {"content": {"text/plain" if kind is PlainText else "application/octet-stream": {}}}
    # Within a list, a model is referred to by name.
    schema = TypeAdapter(list[kind]).json_schema(
        ref_template="#/components/schemas/{model}", schema_generator=_Schemas
    )
    schemas |= {name: each | {"title": name} for name, each in schema.get("$defs", {}).items()}
    return {"content": {"application/json": {"schema": schema["items"]}}}
