"""The paths that a front end passes on to its API, by its dev server's proxy or by nginx."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from previewer.cli.init.folder import Folder

MAX_PREFIXES = 6

_CONFIGS = (
    *(f"{tool}.config.*" for tool in ("vite", "vue", "webpack", "rsbuild", "quasar", "craco")),
    *("webpack.dev*", "proxy.conf*", "src/proxy.conf*", "src/setupProxy.js"),
)
_PORT = re.compile(r"(?:https?|ws)://[\w.-]+:([0-9]{4,5})\b")
_PATHS = re.compile(
    r"""["'`](\^?/[^"'`\s]+)["'`]\s*(?::|,\s*(?:createProxy|proxy|\{))"""
    r"""|(?:context|pathFilter)["']?\s*:\s*(\[[^\]]*\]|\S+)"""
)
_LOCATION = re.compile(
    r"location\s+(?:[~^*=]+\s*)?(\S+)\s*\{[^{}]*?(?:proxy|uwsgi)_pass\s+(?:\w+://)?[^/;\s]+([^;\s]*)"
)


@dataclass
class Proxy:
    prefixes: list[str] = field(default_factory=list)
    port: int | None = None
    # Whether the API gets other paths than the browser asks for, or any that is not a file's.
    needs_dev_server: bool = False


def of_dev_server(folder: Folder) -> Proxy | None:
    if everything := folder.json("package.json")["proxy"].text:
        return Proxy(["/api"], _port(everything), needs_dev_server=True)
    for name in folder.find(*_CONFIGS):
        text = re.sub(r"(?m)^\s*//.*", "", folder.search(name))
        if whole := re.search(r"""\bproxy: *["'](http\S+)""", text):
            return Proxy(["/api"], _port(whole[1]), needs_dev_server=True)
        start = re.search(r"\bproxy\b", text)
        section = text if "prox" in name.lower() else text[start.start() :] if start else ""
        paths = (re.findall(r"""\^?/[^"'`\s,]+""", a or b) for a, b in _PATHS.findall(section))
        if prefixes := _prefixes([path for each in paths for path in each]):
            rewrites = re.search(r"""\b(rewrite|pathRewrite)["']?\s*[:(]""", section)
            return Proxy(prefixes, _port(section) or _port(text), bool(rewrites))
    return None


def of_nginx(root: Folder) -> Proxy | None:
    files = root.find("**/*nginx*.conf*", "**/nginx/**/*.conf*", "**/nginx/**/default")
    for name in files[:MAX_PREFIXES]:
        text = re.sub(r"#.*", "", root.search(name))
        # With another path after its address, nginx replaces the location's own.
        kept = [
            path
            for path, new in _LOCATION.findall(text)
            if not new or new.startswith("$") or new.rstrip("/") == path.rstrip("/")
        ]
        if "/" not in kept and (prefixes := _prefixes(kept)):
            return Proxy(prefixes)
    return None


def _port(text: str) -> int | None:
    found = _PORT.search(text)
    return int(found[1]) if found and 1024 <= int(found[1]) < 65536 else None


def _prefixes(patterns: list[str]) -> list[str]:
    return list(dict.fromkeys(each for one in patterns for each in _expand(one)))[:MAX_PREFIXES]


def _expand(pattern: str) -> Iterator[str]:
    """Yield the prefixes in a path or a simple pattern, such as `/api/` or `^/(api|media)/.*`."""
    choice = re.match(r"\^?/\((?:\?:)?([\w|.-]+)\)", pattern)
    for path in [f"/{each}" for each in choice[1].split("|")] if choice else [pattern.lstrip("^")]:
        if found := re.match(r"(/[A-Za-z0-9_][A-Za-z0-9_-]{0,40}(\.[a-z]+)?){1,4}", path):
            yield found[0]
