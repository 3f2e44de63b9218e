"""The commands that a container runs, through its entrypoint and the scripts that this calls."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from previewer.cli.init.containers.dockerfile import absolute
from previewer.cli.init.containers.image import Image
from previewer.cli.init.folder import Folder
from previewer.common.guest import GUEST_CHECKOUT

MAX_NESTING = 3
MAX_COMMANDS = 200

_COMMAND = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|[^;&\n]|(?<!&)&(?!&))+""")
_WRAPPERS = re.compile(
    r"^((exec|then|else|do|(\S*/)?(dumb-init|tini)( -\w+)*|--|(su-exec|gosu) \S+"
    r"|(poetry|uv|pipenv|pdm) run( --[\w-]+)*)\s+)+"
)
_INLINE = re.compile(r"""(?s)(?:\S*/)?(?:ba|a)?sh -\w*c (?:'([^']*)'|"(.*)")$""")
_SCRIPT = re.compile(r"(?:(?:\S*/)?(?:ba|a)?sh (?:-\w+ )*)?([\w./-]+)(?: (.*))?$")
# What only works as a container's root, or beside other containers.
_CONTAINER_ONLY = re.compile(
    r"\b(su-exec|gosu|su|runuser|setpriv|chown|(user|group)(mod|add)|add(user|group)|dumb-init|tini"
    r"|supervisord|nginx|caddy|crond?|nc|pg_isready|mysqladmin|wait-for\S*|dockerize|apk|pm2\S*)\s"
    r"|/dev/tcp/|[\s>]/etc/"
)


@dataclass(frozen=True)
class Command:
    text: str
    workdir: str  # in the image
    conditional: bool = False
    # The text of the script that it runs, if that can run on the machine as it is.
    script: str = ""


def split(text: str, workdir: str) -> Iterator[Command]:
    """Yield the commands of a script, without the programs that only wrap them."""
    text = re.sub(r"\\[ \t]*\n", " ", re.sub(r"(?m)^[ \t]*#.*", "", text))
    blocks: list[bool] = []  # for each open one, whether its commands may be passed over
    for found in _COMMAND.findall(text)[:MAX_COMMANDS]:
        command = _WRAPPERS.sub("", " ".join(found.split()))
        word, _, rest = command.partition(" ")
        if word in ("if", "case", "while", "until", "for") or command.endswith("{"):
            # A command that is retried, or whose failure is reported, is run all the same.
            if tried := re.fullmatch(r"(?:until|(?:if|while) !) ((?:\./)?\w.*)", command):
                yield Command(tried[1], workdir, any(blocks))
            blocks.append(not (command in ("while true", "while :") and "break" in text))
        elif word in ("fi", "esac", "done", "}"):
            del blocks[-1:]
        elif word == "cd":
            workdir = workdir if "$" in rest else absolute(workdir, rest.strip("\"'"))
        elif command:
            yield Command(command, workdir, any(blocks))


def follow(
    text: str, workdir: str, image: Image, root: Folder, *, whole: bool = False
) -> Iterator[Command]:
    """Yield what a command line runs, with each of the repository's scripts opened up.

    With `whole`, a script that needs no container stays one command.
    """
    return islice(_follow(text, workdir, image, root, whole, 0), MAX_COMMANDS * MAX_NESTING)


def _follow(
    text: str, workdir: str, image: Image, root: Folder, whole: bool, depth: int
) -> Iterator[Command]:
    for command in split(text, workdir):
        inner, called = "", _SCRIPT.match(command.text)
        if (inline := _INLINE.match(command.text)) and ";" not in (inline[1] or ""):
            inner = inline[1] or inline[2] or ""
        elif called and (file := _script(called[1], command.workdir, image, root)):
            script, arguments = root.search(_source(file, root)), called[2] or ""
            if whole and _is_portable(script, image):
                path = posixpath.relpath(file, image.find(command.workdir) or ".")
                run = f"bash {shlex.quote(path)} {arguments}".strip()
                yield replace(command, text=run, script=script)
                continue
            inner = script.replace('"$@"', "$@").replace("$@", arguments, MAX_NESTING)
        if not inner or depth == MAX_NESTING:
            yield command
            continue
        for each in _follow(inner, command.workdir, image, root, whole, depth + 1):
            yield replace(each, conditional=each.conditional or command.conditional)


def _script(word: str, workdir: str, image: Image, root: Folder) -> str | None:
    """Return the shell script in the checkout that a command's first word names."""
    for folder in (workdir, "/usr/local/bin", "/usr/bin"):
        file = image.find(absolute(folder, word)) or ""
        source = _source(file, root)
        if source and (source.endswith(".sh") or re.match(r"#!.*sh\b", root.search(source))):
            return file
    return None


def _source(file: str, root: Folder) -> str:
    """Return the file if the commit has it, or else the one that a build copies there."""
    return root.has(file, re.sub(r"(^|/)(dist|build)/", r"\1", file)) or ""


def _is_portable(script: str, image: Image) -> bool:
    code = re.sub(r"(?m)^\s*(#|echo ).*", "", script)
    # A path that is the image's own, but is not in its checkout, would mean something else here.
    strays = (
        each for each in re.findall(rf"{GUEST_CHECKOUT}\b[\w./-]*", code) if not image.find(each)
    )
    return not (_CONTAINER_ONLY.search(code) or image.translate(code) != code or any(strays))
