"""Templates for comments, with the filters that keep other people's text from being markup."""

from urllib.parse import quote

from jinja2 import Environment

from previewer.common.names import MAX_NAME
from previewer.common.templating import templates_in
from previewer.common.terminal import plain
from previewer.server.forges import markdown


def comment_templates(folder: str) -> Environment:
    templates = templates_in(folder)
    templates.filters.update(
        code=lambda text, max_bytes=80: markdown.code(_clip(text, max_bytes)),
        restore=lambda name: markdown.code(_clip(f"/preview restore {name}", 200)),
        prose=lambda text, max_bytes=2000: markdown.prose(_clip(text, max_bytes)),
        block=lambda text, max_bytes=4000: markdown.block(_clip(text, max_bytes)),
        short=lambda sha: f"`{sha[:7]}`",
        view=lambda name: f"/.previewer/at/{quote(name[:MAX_NAME], safe='')}",
    )
    return templates


def _clip(text: str, max_bytes: int) -> str:
    data = plain(text).encode()
    return data[:max_bytes].decode(errors="ignore") + ("…" if len(data) > max_bytes else "")
