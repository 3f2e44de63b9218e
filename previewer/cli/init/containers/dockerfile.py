"""Reading a Dockerfile's stages."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

from previewer.cli.init.folder import Folder, plain_spaces

NAMES = ("Dockerfile", "dockerfile", "Containerfile")
# Where else a repository keeps the Dockerfile that describes its app.
ELSEWHERE = ("docker/Dockerfile", ".docker/Dockerfile")
# Databases, queues, mail and debuggers. None of them should get a URL.
NOT_WEB = (22, 25, 1025, 1433, 3306, 5432, 5672, 5678, 6379, 9092, 9200, 9229, 11211, 27017)
MAX_INSTRUCTIONS = 500
MAX_EXPANDED = 10_000

_ASSIGNMENT = re.compile(r"""([A-Za-z_]\w*)(?:=("[^"]*"|'[^']*'|\S*))?""", re.ASCII)
_VARIABLE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)(?::?([-?+])((?:[^{}]|\{\w+\})*))?\}")
_HERE_DOCUMENT = re.compile(r"""(?ms)<<-?["']?(\w+)["']?[^\n]*\n(.*?)^\s*\1[ \t]*$""")


@dataclass(frozen=True)
class Copy:
    source: str
    target: str  # absolute
    into_folder: bool
    stage: int | None  # None is the build's context


@dataclass
class Stage:
    base: str  # the image at the bottom of its chain of stages
    workdir: str = "/"
    env: dict[str, str] = field(default_factory=dict)
    ports: list[int] = field(default_factory=list)
    volumes: list[str] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    runs: list[tuple[str, str]] = field(default_factory=list)  # each after its working folder
    entrypoint: str = ""
    command: str = ""


@dataclass
class Dockerfile:
    stages: list[Stage] = field(default_factory=list)
    names: dict[str, int] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)  # with their defaults

    def stage(self, target: str = "") -> int:
        """Return the index of the stage that a build makes."""
        return self.names.get(target.lower(), len(self.stages) - 1)


def text_of(*folders: Folder) -> str:
    """Return the text of the folders' Dockerfiles, to be searched."""
    return "\n".join(plain_spaces(each.read(*NAMES, *ELSEWHERE)) for each in folders)


def read(folder: Folder, name: str) -> Dockerfile:
    # The first stage only takes what a faulty file has before its first FROM.
    file = Dockerfile([Stage("")])
    for word, text in list(_instructions(folder.read(name)))[:MAX_INSTRUCTIONS]:
        stage = file.stages[-1]
        known = file.arguments | stage.env
        if word == "FROM":
            base, *rest = re.sub(r"--\S+\s+", "", expand(text, known)).lower().split() or [""]
            parent = file.names.get(base)
            file.stages.append(Stage(base) if parent is None else deepcopy(file.stages[parent]))
            file.names[rest[-1] if rest else str(len(file.stages) - 2)] = len(file.stages) - 1
        elif word == "ARG":
            # A stage may repeat an ARG with no default.
            for key, value in _assignments(text, known):
                file.arguments[key] = value or file.arguments.get(key, "")
        elif word == "ENV":
            stage.env |= _assignments(
                re.sub(r"""^(\w+)\s+["']?(.*?)["']?$""", r'\1="\2"', text), known
            )
        elif word in ("COPY", "ADD"):
            stage.copies += _copies(expand(text, known), stage, file.names)
        else:
            _apply(stage, word, text, known)
    return file


def expand(text: str, known: Mapping[str, str]) -> str:
    """Substitute variables as Docker and Compose do. One that is not known is empty."""

    def value(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        found, other = known.get(match[1] or match[2], ""), expand(match[4] or "", known)
        return {"-": found or other, "+": found and other}.get(match[3], found)

    return _VARIABLE.sub(value, text[:MAX_EXPANDED])[:MAX_EXPANDED] if text else ""


def web_ports(text: str) -> list[int]:
    numbers = map(int, re.findall(r"\b([0-9]{1,5})\b(?!/udp)", text.lower()))
    return [each for each in numbers if each not in NOT_WEB and 0 < each < 65536]


def _instructions(text: str) -> Iterator[tuple[str, str]]:
    text = re.sub(r"(?m)^[ \t]*(#.*)?\n", "", plain_spaces(text) + "\n")
    text = re.sub(r"\\[ \t]*\n", " ", text)
    text = _HERE_DOCUMENT.sub(lambda match: match[2].replace("\n", "; "), text)
    for word, rest in re.findall(r"(?m)^[ \t]*([A-Za-z]+)[ \t]+(.*)", text):
        yield word.upper(), rest.strip()


def _assignments(text: str, known: Mapping[str, str]) -> list[tuple[str, str]]:
    pairs = _ASSIGNMENT.findall(text.partition(" #")[0])
    return [(name, expand(value.strip("\"'"), known)) for name, value in pairs]


def _apply(stage: Stage, word: str, text: str, known: Mapping[str, str]) -> None:
    command = shlex.join(words) if (words := _json_form(text)) is not None else text
    if word == "WORKDIR":
        stage.workdir = absolute(stage.workdir, expand(text, known).strip("\"'"))
    elif word == "EXPOSE":
        stage.ports += web_ports(expand(text.partition(" #")[0], known))
    elif word == "VOLUME":
        stage.volumes += [expand(each, known) for each in words or text.split()]
    elif word == "RUN":
        stage.runs.append((stage.workdir, re.sub(r"^(--\S+\s+)+", "", command)))
    elif word == "ENTRYPOINT":
        stage.entrypoint = command
    elif word == "CMD":
        stage.command = command


def _copies(text: str, stage: Stage, names: Mapping[str, int]) -> list[Copy]:
    origin = re.search(r"--from=(\S+)", text)
    text = re.sub(r"^(--\S+\s+)+", "", text)
    *sources, target = _json_form(text) or text.split() or [""]
    if origin and origin[1].lower() not in names:
        return []  # from another image
    into = target.endswith(("/", ".")) or len(sources) > 1
    index = names[origin[1].lower()] if origin else None
    return [Copy(each, absolute(stage.workdir, target), into, index) for each in sources]


def absolute(workdir: str, path: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(workdir, path)).lstrip("/")


def _json_form(text: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(words := json.loads(text), list):
            return [each for each in map(str, words) if each.isprintable()]
    return None
