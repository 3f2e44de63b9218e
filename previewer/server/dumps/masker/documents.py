"""Masking inside JSON. Only what a path names is written, so a key that is new is left out."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from . import Json

ANY_KEY, WHOLE = "*", "."


class NotJson(Exception):
    pass


class _Number(str):
    """A number with the digits that it was written with."""


@dataclass
class _Path:
    rule: Json | None = None
    children: dict[str, "_Path"] = field(default_factory=dict)


def mask_document(rules: Mapping[str, Json]) -> Callable[[str], str]:
    root = _Path()
    for path, rule in rules.items():
        node = root
        for key in [] if path == WHOLE else path.split("."):
            node = node.children.setdefault(key, _Path())
        node.rule = rule
    parse = json.JSONDecoder(parse_int=_Number, parse_float=_Number).decode

    def mask(text: str) -> str:
        try:
            return _masked(parse(text), root) or "null"
        except (ValueError, RecursionError):
            raise NotJson from None

    return mask


def _masked(node: object, path: _Path) -> str | None:
    """Return the node's masked text, or None if it is left out."""
    rule = path.rule["rule"] if path.rule else None
    if node is None or rule == "null":
        return "null"
    if path.rule and rule == "constant":
        return json.dumps(path.rule["value"])
    if isinstance(node, list):
        return f"[{', '.join(filter(None, (_masked(each, path) for each in node)))}]"
    if isinstance(node, dict):
        members = []
        for key, value in node.items():
            below = path.children.get(key) or path.children.get(ANY_KEY)
            below = below or (_Path(path.rule) if rule == "keep" else None)
            if below and (text := _masked(value, below)):
                members.append(f"{json.dumps(key)}: {text}")
        return f"{{{', '.join(members)}}}"
    if path.rule is None:
        return None
    if rule == "keep":
        return node if isinstance(node, _Number) else json.dumps(node)
    if not isinstance(node, str):
        return "false"
    masked: str = path.rule["mask"](node)
    return masked if rule == "number" and isinstance(node, _Number) else json.dumps(masked)
