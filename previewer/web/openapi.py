"""The API's OpenAPI description, made from its routes, input models and views."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from aiohttp import web
from pydantic import BaseModel, TypeAdapter

from previewer.model import AuditEntry
from previewer.protocol import NodeInfo
from previewer.web import api, containment, output, shell, tokens, triggers, views

Json = dict[str, Any]


class Error(BaseModel):
    error: str
    hint: str | None


@dataclass(frozen=True)
class Operation:
    summary: str
    # `str` stands for plain text here, and `bytes` for a git pack below.
    answer: Any = None
    status: int = 200
    body: Any = None
    query: type[BaseModel] | None = None


_PREVIEW, _COMMAND = views.PreviewView, views.CommandView
OPERATIONS: dict[Callable[..., object], Operation] = {
    api.list_previews: Operation("List the previews that you may see", list[views.PreviewView]),
    api.get_preview: Operation("Show a preview", _PREVIEW),
    api.change_preview: Operation("Exempt a preview from expiry", _PREVIEW, body=api.Change),
    api.remove_preview: Operation("Remove a preview and its data", status=204),
    api.create_empty: Operation("Make an empty machine", _COMMAND, 202, api.NewMachine),
    api.upload: Operation("Preview a commit in a git pack", _COMMAND, 202, bytes, api.Upload),
    api.add_command: Operation("Give a preview a command", _COMMAND, 202, api.NewCommand),
    api.get_command: Operation("Show a command", _COMMAND),
    api.list_checkpoints: Operation("List a preview's checkpoints", list[views.CheckpointView]),
    api.get_deploy: Operation("Show a deploy", views.DeployView),
    api.get_log: Operation("Read a deploy's log", str, query=api.LogPosition),
    api.list_bases: Operation("List the warm bases", list[views.BasesView]),
    api.get_node: Operation("Show the node", NodeInfo),
    api.list_nodes: Operation("List a fleet's nodes", list[views.MemberView]),
    containment.list_secrets: Operation("List secrets' names", list[views.SecretView]),
    containment.set_secrets: Operation("Set secrets", status=204, body=containment.NewSecrets),
    containment.remove_secret: Operation("Remove a secret", status=204),
    containment.get_egress: Operation("Show what a preview may reach", views.EgressView),
    containment.set_egress: Operation("Change that", views.EgressView, body=containment.NewHosts),
    output.get_output: Operation("Read what the processes print", str, query=output.Selection),
    shell.get_keys: Operation("Get a machine's SSH keys", views.KeysView),
    shell.tunnel: Operation("Open a WebSocket to a machine's SSH port", status=101),
    triggers.add_approval: Operation("Approve a fork's commit", _PREVIEW, 202, triggers.Approval),
    triggers.trigger: Operation("Ask as an Actions job", views.TriggerView, body=triggers.Trigger),
    tokens.get_caller: Operation("Say whose token this is", views.CallerView),
    tokens.list_tokens: Operation("List your logins and share links", list[views.TokenView]),
    tokens.revoke_token: Operation("Revoke one", status=204),
    tokens.add_share: Operation("Make a share link", views.ShareView, 201, tokens.NewShare),
    tokens.list_audit: Operation("Read the audit trail", list[AuditEntry], query=tokens.AuditPage),
}


def describe(url: str, routes: Iterable[web.AbstractRouteDef]) -> Json:
    schemas: Json = {}
    paths: Json = {}
    for route in routes:
        assert isinstance(route, web.RouteDef)
        operation = OPERATIONS[route.handler]
        described = {
            "operationId": route.handler.__name__,
            "summary": operation.summary,
            "parameters": _parameters(route.path, operation.query),
            "responses": {
                str(operation.status): {
                    "description": "Done",
                    **_content(operation.answer, schemas),
                },
                "default": {"description": "Refused", **_content(Error, schemas)},
            },
        }
        if operation.body:
            described["requestBody"] = {"required": True, **_content(operation.body, schemas)}
        paths.setdefault(route.path, {})[route.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "previewer", "version": version("previewer")},
        "servers": [{"url": f"{url}/api/v1"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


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
    if kind is None:
        return {}
    if kind in (str, bytes):
        return {"content": {"text/plain" if kind is str else "application/octet-stream": {}}}
    # Within a list, a model is referred to by name.
    schema = TypeAdapter(list[kind]).json_schema(ref_template="#/components/schemas/{model}")
    schemas |= schema["$defs"]
    return {"content": {"application/json": {"schema": schema["items"]}}}
