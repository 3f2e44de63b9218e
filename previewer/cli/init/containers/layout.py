"""The steps that lay files out as an app's image has them: its built files, and its volumes."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from previewer.cli.init.app import App, Entry
from previewer.cli.init.containers.compose import Service
from previewer.cli.init.containers.dockerfile import absolute
from previewer.cli.init.containers.image import Image, looks_like_file
from previewer.cli.init.containers.scripts import split
from previewer.cli.init.folder import contains
from previewer.common.guest import GUEST_CHECKOUT

_FOLDER = re.compile(r"(DATA|CONFIG|UPLOADS?|MEDIA|STORAGE|LOGS?)_(PATH|DIR|FOLDER|ROOT)$")
_SYSTEM = re.compile(
    r"/(etc|usr|bin|lib|dev|proc|sys|sbin|run|tmp|root|var/run)(/|$)|/(var(/(lib|log|cache|tmp))?|home|opt)$"
)


def add_copy_step(app: App, image: Image) -> None:
    runs = []
    for source, target in dict.fromkeys(move for each in image.stages for move in each.moves):
        if not re.fullmatch(r"[\w.][\w./*-]*", source):
            continue
        is_file = looks_like_file(source)
        folder = shlex.quote(f"./{posixpath.dirname(target) if is_file else target}")
        to = folder if "*" in source or not is_file else shlex.quote(f"./{target}")
        runs += [f"mkdir -p {folder}", f"cp -R {source}{'' if is_file else '/.'} {to}"]
    for source, target in image.packages:
        if _is_built(image, target):
            runs.append(shlex.join(["ln", "-sfnr", "--", source, target]))
    runs += _renames(image)
    if runs:
        comment = "The Dockerfile puts the built files there."
        app.steps.insert(
            _after_build(app), Entry("copy", {"run": " && ".join(dict.fromkeys(runs))}, comment)
        )


def _renames(image: Image) -> Iterator[str]:
    """Yield a copy for each `mv` or `cp` that the image runs among its built files."""
    for command in (each for workdir, run in image.stage.runs for each in split(run, workdir)):
        if found := re.fullmatch(r"(?:mv|cp) ([\w.][\w./-]*) ([\w.][\w./-]*)", command.text):
            places = [image.find(absolute(command.workdir, each)) or "" for each in found.groups()]
            if looks_like_file(places[0]) and all(_is_built(image, each) for each in places):
                yield shlex.join(["cp", "--", *places])


def _is_built(image: Image, place: str) -> bool:
    """Whether a path of the checkout lies in a build's output, which each build may empty."""
    return any(contains(each, place) for each in image.built)


def _after_build(app: App) -> int:
    """Return the place among an app's steps that follows its JavaScript build."""
    places = [n for n, each in enumerate(app.steps, 1) if each.name in ("build", "copy")]
    return max(places, default=0)


def add_volumes_step(app: App, web: Service) -> None:
    """Make the folders that the container has for its data."""
    inside, outside, runs = [], [], []
    for path in _folders(web):
        if looks_like_file(path) or re.search(r"node_modules|venv|[$*{]", path):
            continue
        if not (place := web.image.find(path)):
            outside.append(path)
        elif _is_built(web.image, place):
            runs.append(_keep_outside(place))
        elif not (app.folder.top / place).is_tracked:
            inside.append(place)
    named = (each for each in (app.defaults | app.variables).values() if _FOLDER.search(each.name))
    paths = (absolute("/", e.example) for e in named if re.fullmatch(r"/[\w/-]+", e.example))
    outside += [each for each in paths if not contains(GUEST_CHECKOUT, each)]
    if run := " && ".join(filter(None, dict.fromkeys([make_folders(inside, outside), *runs]))):
        comment = "The container's folders for data. What they hold survives pushes."
        app.steps = [each for each in app.steps if each.keys["run"] != run]
        app.steps.insert(_after_build(app), Entry("volumes", {"run": run}, comment))


def _keep_outside(place: str) -> str:
    """Return the command that makes a folder a link to one that no build empties."""
    link, kept = shlex.quote(f"./{place}"), f"~/volumes/{shlex.quote(place)}"
    move = f"mkdir -p {link} {kept} && cp -R -n {link}/. {kept} && rm -r {link}"
    return f"{{ [ -L {link} ] || {{ {move} && ln -s {kept} {link}; }}; }}"


def make_folders(inside: Sequence[str], outside: Sequence[str]) -> str:
    """Return the command that makes folders in the checkout, and others by their full paths."""
    outside = [
        each for each in outside if not (_SYSTEM.match(each) or contains(each, GUEST_CHECKOUT))
    ]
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
