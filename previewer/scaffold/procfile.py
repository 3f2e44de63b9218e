"""A Procfile names the processes, and its `release` line is what migrates."""

import re

from previewer.scaffold.draft import Draft, Folder
from previewer.scaffold.python import checks_host

_LINE = re.compile(r"^[ \t]*([\w-]+)[ \t]*:[ \t]*(\S.*?)[ \t]*$", re.MULTILINE)


def add(draft: Draft, folder: Folder, *, python: bool, node: bool) -> bool:
    text = folder.read(folder.has("Procfile", "procfile") or "Procfile")
    path = ["$PWD/.venv/bin"] * python + ["$PWD/node_modules/.bin"] * node
    prefix = f"export PATH={':'.join(path)}:$PATH; " if path else ""
    commands = {name.lower(): prefix + command for name, command in _LINE.findall(text)}
    if not commands:
        return False
    draft.found.append("a Procfile")
    if not path:
        draft.gaps.append("Add the packages and steps that the Procfile's commands need.")
    if release := commands.pop("release", None):
        draft.step(folder, "migrate", release, "The Procfile's release line.", watch=["*"])
    if web := commands.pop("web", None):
        draft.serve(folder, web, 8000, checks_host=checks_host(folder))
    for name, command in commands.items():
        draft.process(folder, name, command)
    return True
