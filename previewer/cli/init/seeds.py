"""The command that gives a new database its first rows, and with them a way to log in."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from previewer.cli.init import accounts, variables
from previewer.cli.init.app import App
from previewer.cli.init.folder import MAX_PARSED, Folder
from previewer.common.config.patterns import MAX_PATTERNS

_FIRST_ROWS = re.compile(
    r"(load[_-])?(initial(i[sz]e)?|init|seed|bootstrap|setup|deploy|(re)?create(?=[_-]?(db|tables)))"
    r"([_-]?(db|data|database|tables|dev|app|site|roles))?"
)
_END = r"(?:`|[ \t]*(?:#|$))"  # of a command in a README that takes no arguments
_SCRIPTS = ("db:seed", "seed", "prisma:seed", "db:init", "db:setup")
_MAKES_ADMIN = re.compile(r"(create|add|make)[_-]?(admin|super[_-]?user)([_-]user)?")
_LOADS = re.compile(r"[^;|&$]*manage\.py loaddata((?: [\w.][\w./-]*)+)")
_FIXTURE = re.compile(r"\.(jsonl?|xml|ya?ml)(\.\w+)?$")
_ASKS_OR_DOWNLOADS = re.compile(r"\b(input|getpass|prompt|confirm|urlopen|requests\.get) *[(=]")


def add(app: App) -> None:
    """Add a `seed` step to an app that has none, if its files clearly name one."""
    steps = {each.name: each for each in app.steps}
    if "seed" in steps or app.seeds_itself:
        return
    runs: list[str] = []
    # An app that migrates when it starts has no tables yet.
    if app.run_script and "migrate" in steps:
        runs += list(_scripts(app))[:1]
    elif app.kind.startswith("Django") and "migrate" in steps:
        runs += _django_commands(app)
    elif app.kind.startswith("Flask"):
        runs += _flask_commands(app)
    if runs:
        env = steps["migrate"].keys.get("env") if "migrate" in steps else None
        run = " && ".join(dict.fromkeys(runs))
        app.step("seed", run, "It runs once, on a new database.", env=env)


def watch_fixtures(app: App) -> None:
    """Give `watch` to a `seed` step that only loads Django's fixtures.

    A script may read any file. With a `watch` that missed one, even a reset would keep old data.
    """
    for step in (each for each in app.steps if each.name == "seed"):
        loads = [_LOADS.fullmatch(each) for each in str(step.keys["run"]).split(" && ")]
        names = [name for each in loads if each for name in each[1].split()]
        found = [_fixtures(app.folder, name) for name in names]
        if all(loads) and all(found) and sum(map(len, found)) <= MAX_PATTERNS:
            step.keys["watch"] = app.folder.top.watch(*chain.from_iterable(found))


def _fixtures(folder: Folder, name: str) -> list[str]:
    """Return the files that `loaddata` may read for this name, unless a pattern cannot say so."""
    path = re.compile(rf"(^|/){re.escape(name.removeprefix('./'))}(\.\w+)*$")
    found = sorted(e for e in folder.files if path.search(e) and _FIXTURE.search(e))
    return found if all(re.fullmatch(r"[\w./-]{1,250}", each) for each in found) else []


def _readme(folder: Folder) -> str:
    homes, names = folder.and_parents(), ("README*", "Readme*", "ReadMe*", "readme*")
    return "\n".join(each.search(name) for each in homes for name in each.find(*names)[:1])


def _scripts(app: App) -> Iterator[str]:
    """Yield the seed scripts that the README shows, or any if a seed reads an admin's password."""
    folder, readme = app.folder, _readme(app.folder)
    files = (each for each in variables.sources(folder) if "seed" in each.lower())
    makes_admin = any(re.search(r"env\.\w*ADMIN_PASS", folder.search(each)) for each in files)
    for name in _SCRIPTS:
        script = folder.json("package.json")["scripts"][name].text
        is_shown = re.search(rf"(?m)\b(run|yarn|pnpm) {name}{_END}", readme)
        if script and (is_shown or makes_admin) and not re.search("migrate dev|docker", script):
            yield f"{app.run_script} {name}"


def _django_commands(app: App) -> Iterator[str]:
    """Yield the README's commands that load a project's initial data."""
    shown = rf"(?m)manage\.py (loaddata )?(\w[\w./-]*){_END}"
    for loads, name in re.findall(shown, _readme(app.folder)):
        stem = re.sub(r"^.*/|\.\w+$", "", name)
        if not _FIRST_ROWS.fullmatch(stem):
            continue
        if loads:
            exists = any(re.search(rf"fixtures/{stem}\.\w+$", each) for each in app.folder.files)
        else:
            files = app.folder.find(f"**/management/commands/{name}.py")
            exists = bool(files) and not _ASKS_OR_DOWNLOADS.search(app.folder.search(files[0]))
        if exists:
            yield f"{app.manage} {loads}{name}"


def _flask_commands(app: App) -> Iterator[str]:
    """Yield the app's own commands that the README sets it up with, and one that makes an admin."""
    commands, readme = dict(_click_commands(app.folder)), _readme(app.folder)
    script = app.folder.search("manage.py")
    for name in re.findall(rf"(?m)manage\.py (\w+){_END}", readme):
        if _FIRST_ROWS.fullmatch(name) and f"def {name}():" in script:
            yield f".venv/bin/python manage.py {name}"
    for name in re.findall(rf"(?m)\bflask ([\w-]+){_END}", readme):
        command = commands.get(name)
        if command and _FIRST_ROWS.fullmatch(name) and _arguments(command, {}) == []:
            yield f"{app.manage} {name}"
    password = accounts.new_password()
    known = {"password": password, "email": accounts.EMAIL, "username": "admin", "name": "admin"}
    for name in filter(_MAKES_ADMIN.fullmatch, commands):
        if password in (words := _arguments(commands[name], known) or []):
            users = [each for each in ("admin", accounts.EMAIL) if each in words]
            app.note = accounts.note(users, password)
            yield f"{app.manage} {shlex.join([name, *words])}"
            return


def _click_commands(folder: Folder) -> Iterator[tuple[str, ast.FunctionDef]]:
    """Yield each function that `@app.cli.command` makes a command, after that command's name."""
    texts = (folder.search(each) for each in variables.sources(folder) if each.endswith(".py"))
    for text in (each for each in texts if "app.cli.command(" in each and len(each) < MAX_PARSED):
        # Code for another version of Python only gives no commands.
        with (
            suppress(SyntaxError, ValueError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            nodes = ast.walk(ast.parse(text))
            for node in [each for each in nodes if isinstance(each, ast.FunctionDef)]:
                for call in _decorators(node, "app.cli.command"):
                    given = [*call.args, *(e.value for e in call.keywords if e.arg == "name")]
                    yield next(iter(_strings(given)), node.name.replace("_", "-")), node


def _arguments(command: ast.FunctionDef, known: dict[str, str]) -> list[str] | None:
    """Return the words to call a command with, or None if it needs a value that is not known."""
    if any(_ASKS_OR_DOWNLOADS.search(ast.unparse(each)) for each in command.body):
        return None
    words = []
    for call in _decorators(command, "click.option", "click.argument"):
        names = _strings(call.args)
        name = next((each for each in names if each.startswith("--")), "".join(names[:1]))
        keywords = {each.arg for each in call.keywords}
        if value := known.get(name.removeprefix("--")):
            words += [name, value] if name.startswith("--") else [value]
        elif keywords & {"prompt", "required"} or not (name[:1] == "-" or "default" in keywords):
            return None
    if _decorators(command, "click.password_option"):
        return [*words, "--password", known["password"]] if known else None
    return words


def _decorators(function: ast.FunctionDef, *names: str) -> list[ast.Call]:
    calls = (each for each in function.decorator_list if isinstance(each, ast.Call))
    return [each for each in calls if ast.unparse(each.func) in names]


def _strings(nodes: list[ast.expr]) -> list[str]:
    return [e.value for e in nodes if isinstance(e, ast.Constant) and isinstance(e.value, str)]
