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
    # For strings, numbers and lists of them, JSON is also TOML, and a Caddyfile's quoting.
    templates.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    return templates
