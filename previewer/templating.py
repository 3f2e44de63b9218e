"""Jinja2, set up the same way for each folder of templates/."""

import json
import shlex

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape


def templates_in(folder: str) -> Environment:
    templates = Environment(
        loader=PackageLoader("previewer.templates", folder),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quote"] = shlex.quote
    templates.filters["json"] = _json
    return templates


def _json(value: object) -> str:
    """For strings, numbers and lists of them, it is also TOML, and a Caddyfile's quoting."""
    # TOML has one more control character than JSON.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
