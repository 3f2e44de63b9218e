"""Checking requests against GitHub's own description of its REST API."""

import json
import re
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft4Validator

SHARED = Path(__file__).parents[2].parent / "shared" / "github"
DESCRIPTION = SHARED / "rest-subset.json"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/github is absent")


@cache
def _description():
    return json.loads(DESCRIPTION.read_bytes())


def _resolve(node):
    if "$ref" not in node:
        return node
    target = _description()
    for key in node["$ref"].split("/")[1:]:
        target = target[key]
    return target


def _faults(schema, value):
    validator = Draft4Validator({**schema, "components": _description()["components"]})
    return [error.message[:200] for error in validator.iter_errors(value)]


def violations(request):
    """What is wrong with the request's path, method, query and body. Unknown keys are wrong."""
    for template, methods in _description()["paths"].items():
        # Only a file's path may hold slashes.
        pattern = re.sub(r"\{\w+\}", "[^/]+", template.replace("{path}", ".+"))
        matches = re.fullmatch(pattern, request.path)
        if matches and (operation := methods.get(request.method.lower())):
            found = _query_faults(operation, request.query) + _body_faults(operation, request)
            return [f"{request.method} {request.path}: {fault}" for fault in found]
    return [f"{request.method} {request.path}: no such operation"]


def _query_faults(operation, query):
    parameters = map(_resolve, operation.get("parameters", []))
    schemas = {
        each["name"]: _resolve(each["schema"]) for each in parameters if each["in"] == "query"
    }
    faults = [f"unknown parameter {name}" for name in query.keys() - schemas.keys()]
    for name in query.keys() & schemas.keys():
        is_number = schemas[name].get("type") == "integer" and query[name].isdecimal()
        faults += _faults(schemas[name], int(query[name]) if is_number else query[name])
    return faults


def _body_faults(operation, request):
    described = operation.get("requestBody", {})
    if not request.body:
        return ["no body"] if described.get("required") else []
    if not described:
        return ["an unexpected body"]
    schema = _resolve(described["content"]["application/json"]["schema"])
    return _faults({**schema, "additionalProperties": False}, request.json)
