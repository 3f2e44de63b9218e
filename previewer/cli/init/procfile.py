"""Reading a Procfile, which names the processes, and whose `release` line migrates."""

import re

from previewer.cli.init.app import App, Rank
from previewer.cli.init.folder import Folder, plain_spaces
from previewer.common.errors import Invalid

_LINE = re.compile(r"([\w-]+)\s*:\s*(.*)")
# Programs that only Heroku's own builds have.
_HEROKU_ONLY = re.compile(r"heroku-php-|bin/start-(nginx|pgbouncer|stunnel)")
MAX_WORKERS = 3


def commands(folder: Folder) -> dict[str, str]:
    file, found = folder.has("Procfile", "procfile") or "", {}
    for number, text in enumerate(plain_spaces(folder.read(file)).split("\n"), 1):
        if not (text := text.strip()) or text.startswith(("#", "//", "---")):
            continue
        if not (line := _LINE.fullmatch(text)):
            message = f"{(folder / file).name} cannot be read at line {number}."
            raise Invalid(message, "Write it as `name: command`, or begin it with #.")
        if line[2] and not _HEROKU_ONLY.search(line[2]):
            found[line[1].lower()] = line[2]
    return found


def apply(app: App) -> None:
    runs = {name: _as_in_sh(app, command) for name, command in commands(app.folder).items()}
    app.kind = " with ".join(filter(None, (app.kind, "a Procfile")))
    if release := runs.pop("release", None):
        app.steps = [each for each in app.steps if each.name != "migrate"]
        app.step("migrate", release, "The Procfile's release line.", watch=["*"])
    web = runs.pop("web", "")
    if web and not (app.processes and any(each in web.split() for each in app.unfit_servers)):
        host = app.processes[0].keys.get("host_header") if app.processes else None
        app.serve(web, host=str(host) if host else None)
        app.rank = Rank.NATIVE
    if app.processes:
        for name, run in list(runs.items())[:MAX_WORKERS]:
            app.process(name, run)
        if more := list(runs)[MAX_WORKERS:]:
            app.gaps.append(f"Add the Procfile's other processes, if needed: {', '.join(more)}.")


def _as_in_sh(app: App, command: str) -> str:
    """Return the command, set to fail as it would in sh.

    In sh, only the last command of a list or a pipe can fail, which `yes | ...` counts on.
    """
    lenient = "set +eo pipefail; " if re.search("[;|]", command) else ""
    return f"{app.activate}{lenient}{command}"
