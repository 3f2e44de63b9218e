"""Giving an app the variables, folders, builds and commands of the containers that run it."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from previewer.cli.init import procfile
from previewer.cli.init.app import App, Entry
from previewer.cli.init.containers import startup
from previewer.cli.init.containers.compose import Service
from previewer.cli.init.containers.dockerfile import absolute
from previewer.cli.init.containers.image import CHECKOUT, Image, looks_like_file
from previewer.cli.init.containers.scripts import split
from previewer.cli.init.folder import Folder, contains
from previewer.cli.init.variables import Variable

# Variables that set up an image's system and tools, and not the app.
_OF_THE_IMAGE = re.compile(
    r"(PYTHON|PIP(ENV)?_|POETRY|UV_|PDM_|NPM_|YARN_|PNPM_|COREPACK_|NODE_|BUNDLE_|GEM_|RAILS_ENV|RACK_ENV"
    r"|CGO_|JAVA_|COMPOSER_|LC_|LD_PRE|LD_LIB|S6_|UWSGI_|GUNICORN_|CHOKIDAR_|VIRTUAL_ENV|DEBIAN_).*"
    r"|(\w+_)?P?[UG]ID|LANG(UAGE)?|CI|GO[A-Z]+|FLASK_(APP|RUN_\w+)",
    re.IGNORECASE,
)
# Variables that a front end's build writes into its files.
_FOR_BUNDLERS = re.compile(r"(VITE|REACT_APP|VUE_APP|NEXT_PUBLIC)_")
_FOLDER = re.compile(r"(DATA|CONFIG|UPLOADS?|MEDIA|STORAGE|LOGS?)_(PATH|DIR|FOLDER|ROOT)$")
_SYSTEM = re.compile(
    r"/(etc|usr|bin|lib|dev|proc|sys|sbin|run|tmp|root|var/run)(/|$)|/(var(/(lib|log|cache|tmp))?|home|opt)$"
)
_BUILD = re.compile(
    r"((?:\w+=[\w.-]+ )*)(?:npm run|(?:yarn|pnpm|bun)(?: run)?) ([\w:-]*build[\w:-]*|generate)"
)
# Programs that apps call, and that have these names in Debian and in Alpine.
_PROGRAMS = ("ffmpeg", "imagemagick", "graphicsmagick", "ghostscript", "poppler-utils")


def translate(app: App, services: Sequence[Service]) -> None:
    def unlike_a_server(each: Service) -> tuple[bool, ...]:
        only_builds = each.image.is_javascript and not app.run_script
        return each.runs_once, only_builds, not each.ports, bool(each.command)

    web = min(services, key=unlike_a_server)
    image, installs = web.image, " ".join(run for _, run in web.image.stage.runs)
    built_in = (pair for each in _stages(image) for pair in each.stage.env.items())
    env = {name: value for name, value in built_in if _FOR_BUNDLERS.match(name)} | image.stage.env
    defaults = {name: Variable(name, "the Dockerfile", value, True) for name, value in env.items()}
    app.defaults, app.variables = _variables(defaults, image), _variables(web.env, image)
    if app.front_end:
        return
    app.packages += [each for each in _PROGRAMS if each in installs.split()]
    # With a web server in the image, it is that which serves a front end's build.
    if not re.search(r"\b(nginx|caddy)\b", installs):
        app.carries = [path for each in _stages(image) for path in each.built]
    app.image_builds = _builds(app.folder.top, image)
    app.build_as(app.image_builds)
    _add_moves(app, image)
    _add_folders(app, web)
    others = [each for each in services if each is not web]
    startup.add_python_steps(app, [*(each for each in others if each.runs_once), web])
    if not procfile.commands(app.folder):
        startup.add_processes(app, web, others)


def _stages(image: Image) -> list[Image]:
    return [*(image.builders[index] for index in sorted(image.builders)), image]


def _variables(given: dict[str, Variable], image: Image) -> dict[str, Variable]:
    found = (replace(each, example=image.translate(each.example)) for each in given.values())
    return {
        each.name: each
        for each in found
        if not _OF_THE_IMAGE.fullmatch(each.name)
        and not re.match(r"/(run|etc|usr)/", each.example)
        and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", each.name)
    }


def _builds(root: Folder, image: Image) -> dict[str, list[tuple[str, str]]]:
    found: dict[str, list[tuple[str, str]]] = {}
    for stage in _stages(image):
        for command in (each for workdir, run in stage.stage.runs for each in split(run, workdir)):
            build, folder = _BUILD.fullmatch(command.text), stage.find(command.workdir)
            if build and folder and (root / folder).json("package.json")["scripts"][build[2]]:
                found.setdefault(folder, []).append((build[1], build[2]))
    return found


def _add_moves(app: App, image: Image) -> None:
    runs = []
    for source, target in dict.fromkeys(move for each in _stages(image) for move in each.moves):
        if not re.fullmatch(r"[\w.][\w./*-]*", source):
            continue
        is_file = looks_like_file(source)
        folder = shlex.quote(f"./{posixpath.dirname(target) if is_file else target}")
        to = folder if "*" in source or not is_file else shlex.quote(f"./{target}")
        runs += [f"mkdir -p {folder}", f"cp -R {source}{'' if is_file else '/.'} {to}"]
    if runs:
        comment = "The Dockerfile puts the built files there."
        app.steps.insert(
            _after_build(app), Entry("copy", {"run": " && ".join(dict.fromkeys(runs))}, comment)
        )


def _after_build(app: App) -> int:
    """Return the place among an app's steps that follows its JavaScript build."""
    places = [n for n, each in enumerate(app.steps, 1) if each.name in ("build", "copy")]
    return max(places, default=0)


def _add_folders(app: App, web: Service) -> None:
    """Make the folders that the container has for its data."""
    inside, outside = [], []
    for path in _folders(web):
        if looks_like_file(path) or re.search(r"node_modules|venv|[$*{]", path):
            continue
        if not (place := web.image.find(path)):
            outside.append(path)
        elif not (app.folder.top / place).is_tracked:
            inside.append(place)
    named = (each for each in (app.defaults | app.variables).values() if _FOLDER.search(each.name))
    paths = (absolute("/", e.example) for e in named if re.fullmatch(r"/[\w/-]+", e.example))
    outside += [each for each in paths if not contains(CHECKOUT, each)]
    if run := make_folders(inside, outside):
        comment = "The container's folders for data. What they hold survives pushes."
        app.steps.insert(_after_build(app), Entry("volumes", {"run": run}, comment))


def make_folders(inside: Sequence[str], outside: Sequence[str]) -> str:
    """Return the command that makes folders in the checkout, and others by their full paths."""
    outside = [each for each in outside if not (_SYSTEM.match(each) or contains(each, CHECKOUT))]
    programs = (("mkdir -p --", inside), ("sudo install -d -o $USER", outside))
    return " && ".join(f"{run} {shlex.join(dict.fromkeys(at))}" for run, at in programs if at)


def _folders(web: Service) -> Iterator[str]:
    yield from (absolute("/", each) for each in (*web.image.stage.volumes, *web.volumes))
    # An image that takes its whole working folder from a builder also has that one's folders.
    whole = {
        each.stage for each in web.image.stage.copies if each.source == each.target == web.workdir
    }
    builders = [each for index, each in web.image.builders.items() if index in whole]
    for workdir, run in (run for each in (*builders, web.image) for run in each.stage.runs):
        for command in split(run, workdir):
            if made := re.fullmatch(r"mkdir(?: -p)? ([\w./ ][\w./ -]*)", command.text):
                yield from (absolute(command.workdir, each) for each in made[1].split())
