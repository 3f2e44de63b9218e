"""Giving an app the variables, folders, builds and commands of the containers that run it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from previewer.cli.init import procfile
from previewer.cli.init.app import App
from previewer.cli.init.containers import layout, startup
from previewer.cli.init.containers.compose import Service
from previewer.cli.init.containers.image import Image
from previewer.cli.init.containers.scripts import split
from previewer.cli.init.folder import Folder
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
    built_in = (pair for each in image.stages for pair in each.stage.env.items())
    env = {name: value for name, value in built_in if _FOR_BUNDLERS.match(name)} | image.stage.env
    defaults = {name: Variable(name, "the Dockerfile", value, True) for name, value in env.items()}
    app.defaults, app.variables = _variables(defaults, image), _variables(web.env, image)
    if app.front_end:
        return
    app.packages += [each for each in _PROGRAMS if each in installs.split()]
    # With a web server in the image, it is that which serves a front end's build.
    if not re.search(r"\b(nginx|caddy)\b", installs):
        app.carries = [path for each in image.stages for path in each.built]
    app.image_builds = _builds(app.folder.top, image)
    app.build_as(app.image_builds)
    layout.add_copy_step(app, image)
    layout.add_volumes_step(app, web)
    others = [each for each in services if each is not web]
    startup.add_python_steps(app, [*(each for each in others if each.runs_once), web])
    if not procfile.commands(app.folder):
        startup.add_processes(app, web, others)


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
    for stage in image.stages:
        for command in (each for workdir, run in stage.stage.runs for each in split(run, workdir)):
            build, folder = _BUILD.fullmatch(command.text), stage.find(command.workdir)
            if build and folder and (root / folder).json("package.json")["scripts"][build[2]]:
                found.setdefault(folder, []).append((build[1], build[2]))
    return found
