"""Turning what an app's containers run into its server, its workers and its setup steps."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from previewer.cli.init.app import App, Entry
from previewer.cli.init.containers.compose import Service
from previewer.cli.init.containers.scripts import Command, follow
from previewer.cli.init.folder import Folder
from previewer.cli.init.procfile import MAX_WORKERS

_ASSIGNMENTS = r"(\w+=\S* )*"
_JAVASCRIPT = re.compile(rf"{_ASSIGNMENTS}(node|np[mx]|yarn|pnpm|bun) (?!(install|ci|i)\b)")
_PYTHON = re.compile(rf"{_ASSIGNMENTS}(python3?|flask|alembic|django-admin|(\./)?manage\.py) ")
_WORKER = re.compile(
    r"worker|celery|queue|sidekiq|huey|dramatiq|qcluster|schedul|consum|\b(a?rq|jobs?)\b"
)
_DEVELOPMENT = re.compile(r"\b(dev|develop|nodemon|watch|debug)\b")
_MIGRATES = re.compile(r"(?<!make)migrat|db upgrade|upgrade head")
_SEEDS = re.compile(
    r"loaddata|initial|init.?db|db.init|seed|create.?(db|tables|roles|groups)|bootstrap"
    r"|flask (deploy|setup)$"
)
_PRINTS = re.compile(r"(echo|printf) ")
# What a later command of the same script may count on: variables, files, and the app's own tools.
_SETS_THE_SCENE = re.compile(r"\w+=|(export|source|\.|:|cp|mv|ln|mkdir|cat|node|np[mx]|yarn|pnpm) ")
_PREPARES = re.compile(r"compilemessages|translate compile|createcachetable")


def add_processes(app: App, web: Service, others: Sequence[Service]) -> None:
    # Another stack's own server stays, since the container's counts on a proxy for its files.
    if app.run_script:
        _serve_javascript(app, web)
    workers = [
        (each.name, each, each.command)
        for each in others
        if not each.runs_once and "flower" not in each.command
    ]
    workers += [(name, web, run) for name, run in _supervised(web, app.folder.top)]
    workers = [each for each in workers if _WORKER.search(f"{each[0]} {each[2]}")]
    for name, service, run in workers:
        commands = list(
            follow(run or service.start, service.workdir, service.image, app.folder.top)
        )
        if not commands or len(app.processes) > MAX_WORKERS:
            app.gaps.append(f"Add a process for {name}, which {service.source} runs, if needed.")
            continue
        entry = _entry(app, name, service, commands[-1:], "A worker of the app's containers.")
        app.processes.append(entry)
        app.memory = max(app.memory, 2)


def _serve_javascript(app: App, web: Service) -> None:
    """Start the app as its container does, unless that is a development server."""
    image, server = web.image, app.processes[0]
    port = next((each for each in (*image.stage.ports, *web.ports) if each >= 1024), None)
    server.keys["port"] = port or server.keys["port"]
    commands = [
        each
        for each in follow(web.start, web.workdir, image, app.folder.top, whole=True)
        if (each.script or _JAVASCRIPT.match(each.text)) and image.find(each.workdir)
    ]
    if not commands or _DEVELOPMENT.search(commands[-1].text):
        return
    before = [each for each in commands[:-1] if not each.conditional]
    migrations = [each for each in before if _MIGRATES.search(each.text)]
    rest = [*(each for each in before if each not in migrations), commands[-1]]
    started = _entry(app, server.name, web, rest, "It starts as its container does.")
    app.processes[0] = started
    started.keys["port"] = server.keys["port"]
    if migrations:
        _replace_step(
            app, _entry(app, "migrate", web, migrations, "A checkpoint is taken before it.")
        )
    else:
        _migrate_before_script(app, web, rest)
    app.seeds_itself = any(_SEEDS.search(each.text) for each in _setup(app, web, rest))
    if image.stage.env.get("NODE_ENV") == "production":
        app.run_in_production()


def _setup(app: App, web: Service, start: Sequence[Command]) -> list[Command]:
    """Return all that the start runs before the server, with its scripts opened up."""
    opened = (follow(each.text, each.workdir, web.image, app.folder.top) for each in start)
    return [each for some in opened for each in some if not _PRINTS.match(each.text)][:-1]


def _migrate_before_script(app: App, web: Service, start: Sequence[Command]) -> None:
    """Take the migration out of a start that sets the database up, or else leave it all to that.

    The script stays whole. When it runs, its own migration has nothing left to do.
    """
    setup = _setup(app, web, start)
    own = [each for each in setup if _MIGRATES.search(each.text) or _SEEDS.search(each.text)]
    if not own:
        return
    app.steps = [each for each in app.steps if each.name not in ("migrate", "seed")]
    app.processes[0].keys["health_timeout"] = "5m"
    first = own[0]
    if (
        _MIGRATES.search(first.text)
        and _JAVASCRIPT.match(first.text)
        and not (first.conditional or re.search(r"[$|&]", first.text))
        and not any(_SETS_THE_SCENE.match(each.text) for each in setup[: setup.index(first)])
    ):
        app.steps.append(_entry(app, "migrate", web, [first], "A checkpoint is taken before it."))


def add_python_steps(app: App, services: Sequence[Service]) -> None:
    """Add a step for what the containers migrate, compile and seed, unless the app has it."""
    for service in services if app.kind.startswith(("Django", "Flask", "FastAPI")) else ():
        commands = [
            _with_flask_app(each, app)
            for each in follow(service.start, service.workdir, service.image, app.folder.top)
            if _PYTHON.match(each.text) and not (each.conditional or re.search("[$&]", each.text))
        ]
        for name, pattern in (("migrate", _MIGRATES), ("prepare", _PREPARES), ("seed", _SEEDS)):
            found = [each for each in commands if pattern.search(each.text)]
            if found and all(each.name != name for each in app.steps):
                comment = "Its container does so at the start."
                app.steps.append(_entry(app, name, service, found, comment))
        app.steps.sort(key=lambda each: each.name == "seed")


def _with_flask_app(command: Command, app: App) -> Command:
    """Name the app in a `flask` command, as the image's variables did."""
    if not (command.text.startswith("flask ") and app.kind.startswith("Flask")):
        return command
    return replace(command, text=app.manage.removesuffix(".venv/bin/flask") + command.text)


def _supervised(web: Service, root: Folder) -> Iterator[tuple[str, str]]:
    """Yield the name and command of each program that supervisord runs in the container."""
    for file in web.image.places.values():
        if re.search(r"supervisor.*\.(conf|ini)$", file):
            programs = r"(?m)^\[program:([\w-]+)\](?:\n(?!\[).*)*?\ncommand *= *(.*)"
            for name, run in re.findall(programs, root.search(file)):
                yield name, run.replace("%%", "%")


def _entry(
    app: App, name: str, service: Service, commands: Sequence[Command], comment: str
) -> Entry:
    """Return a step or a process that runs the commands, in the last one's folder."""
    place = service.image.find(commands[-1].workdir) or ""
    home = app.folder.top / place if re.fullmatch(r"[\w./@ -]{1,200}", place) else app.folder
    texts = (f"{{ {each.text} }}" if each.text.endswith("&") else each.text for each in commands)
    run = service.image.translate(" && ".join(texts))
    if app.run_script:
        activate = "" if commands[-1].script or _JAVASCRIPT.match(run) else app.activate
    elif home.name != app.folder.name and ".venv" in app.activate:
        activate = app.activate.replace(".venv", f"{home.path_to(app.folder)}/.venv")
    else:
        activate = app.activate
    return Entry.at(home, name, activate + run, comment)


def _replace_step(app: App, step: Entry) -> None:
    app.steps = [*(each for each in app.steps if each.name != step.name), step]
