"""The tables of keys, from the models of both configuration files."""

import json
import re
from datetime import timedelta

from previewer.common.config.errors import keys_of
from previewer.common.config.project import Project
from previewer.common.config.settings import Settings
from previewer.common.config.units import format_duration, format_size
from previewer.common.protocol import MIB

HEAD = "| Key | Default | Meaning |\n|---|---|---|\n"


def shown(field):
    value = field.default
    if field.is_required():
        return "required"
    if field.default_factory or value in (None, (), {}):
        return ""
    if isinstance(value, timedelta):
        value = format_duration(value)
    elif isinstance(value, int) and value >= MIB:
        value = format_size(value)
    return f"`{json.dumps(value, default=str)}`"


def tables(model):
    rows = {}
    for key, field in keys_of(model):
        assert field.description, key
        if not any(keys_of(field.annotation)) and key not in (("env",), ("logins",), ("dumps",)):
            row = f"| `{key[-1]}` | {shown(field)} | {field.description} |\n"
            rows.setdefault(key[:-1], [HEAD]).append(row)
    return {key: "".join(lines) for key, lines in rows.items()}


def with_tables(text, model):
    """Return the text with each of the model's tables in place of the first under its heading."""
    for key, table in tables(model).items():
        heading = re.search(rf"^### `\[{key[0]}\b" if key else "", text, re.MULTILINE)
        old = re.compile(rf"{re.escape(HEAD)}(\|.*\n)*").search(text, heading.end())
        text = text[: old.start()] + table + text[old.end() :]
    return text


def rewrite(text):
    project, heading, server = text.partition("## The server's file")
    return with_tables(project, Project) + heading + with_tables(server, Settings)
