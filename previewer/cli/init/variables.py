"""The variables that an app says it takes: in an example file, in app.json, or in its code."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from previewer.cli.env_files import OTHER_LOADERS, read_entries
from previewer.cli.init.folder import Folder
from previewer.common.errors import Invalid

MAX_SEARCHED = 2000

_MARK = "(example|sample|template|dist|defaults?)"
_EXAMPLE = re.compile(
    rf"[._]?(dot)?env(ironment)?([._-](local|dev|development))?[._-]{_MARK}(\.txt)?|\.?{_MARK}[._-]env",
    re.IGNORECASE,
)
_LOADED = (".env", ".env.local", ".env.development", ".env.production", ".flaskenv")
_OF_TESTS = re.compile(r"(^|/)(cypress|playwright|__tests__|conftest)[./]|\.(test|spec|cy)\.\w+$")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_SOURCES = [f"**/*.{each}" for each in "py js mjs cjs ts rb yml php go java kt prisma".split()]  # noqa: SIM905
_READ = re.compile(
    r"""\b(?:(?:environ|[gG]etenv|LookupEnv|env|ENV|config)(?:\.\w+)?[(\[]\s*["']|env\.|(?=DATABASE_URL))"""
    r"([A-Z][A-Z0-9_]{1,127})\b"
)
_LOCAL_DEFAULT = re.compile(
    _READ.pattern
    + r"""["')\]]*\s*(?:\|\||\?\?|,|or)\s*(?:default=)?["'](http://localhost[\w:/.-]*)["']"""
)


@dataclass(frozen=True)
class Variable:
    name: str
    source: str
    example: str = ""
    optional: bool = False
    # Whether the app has its example already, from a file that it loads itself.
    loaded: bool = False
    random: bool = False
    # Whether its value is from a file that is there to be copied, such as .env.example.
    is_example: bool = False


def declared(folder: Folder) -> dict[str, Variable]:
    """Return the variables in the .env files and app.json of the folder and of its parents."""
    found: dict[str, Variable] = {}
    for each in folder.and_parents():
        for variable in (
            *_in_dotenv(each, example_file(each)),
            *_in_app_json(each),
            *_in_dotenv(each, ".env"),
        ):
            if _NAME.fullmatch(variable.name):
                found.setdefault(variable.name, variable)
    return found


def committed(folder: Folder) -> list[Variable]:
    """Return the variables in the .env files that the app may load by itself."""
    found: list[Variable] = []
    for home, name in itertools.product(folder.and_parents(), _LOADED):
        # An app cannot load a file that is encrypted, either.
        with suppress(Invalid):
            found += _in_dotenv(home, name)
    return [each for each in found if _NAME.fullmatch(each.name)]


def example_file(folder: Folder) -> str:
    """Return the name of the folder's example of a .env file, or an empty string."""
    names = [each for each in folder.find("*") if _EXAMPLE.fullmatch(each) and folder.has(each)]
    return min(names, key=lambda each: ("example" not in each, len(each)), default="")


def in_env_file(folder: Folder, name: str) -> dict[str, Variable]:
    """Return the variables of a file that Compose passes on, and the app so need not load."""
    return {each.name: replace(each, loaded=False) for each in _in_dotenv(folder, name)}


def sources(folder: Folder) -> list[str]:
    return [each for each in folder.find(*_SOURCES) if not _OF_TESTS.search(each)][:MAX_SEARCHED]


def with_local_default(folder: Folder) -> dict[str, Variable]:
    """Return the variables for which the code falls back to an address on localhost."""
    found = (
        pair for file in sources(folder) for pair in _LOCAL_DEFAULT.findall(folder.search(file))
    )
    return {name: Variable(name, "the code", url, optional=True) for name, url in found}


def read_in_code(folder: Folder) -> list[str]:
    names = (name for file in sources(folder) for name in _READ.findall(folder.search(file)))
    return list(dict.fromkeys(names))


def _in_dotenv(folder: Folder, *names: str) -> Iterator[Variable]:
    name = folder.has(*names) or ""
    source, heading = posixpath.normpath(f"{folder.name}/{name}"), ""
    other_loaders = bool(folder.has(*OTHER_LOADERS))
    for entry in read_entries(folder.read(name), source, other_loaders=other_loaders):
        text = entry.text
        # A comment speaks for the lines below it, as far as the next blank one.
        heading = "" if text.lstrip(" \t").startswith("\n") else heading
        if entry.name is None:
            heading += text
        elif entry.value is not None or entry.ambiguity:
            optional = "optional" in f"{heading}{text.partition(' #')[2]}".lower()
            # An ambiguous example counts as none, so that the variable's value is asked for.
            example = (entry.value or "").strip()
            is_example = bool(_EXAMPLE.fullmatch(posixpath.basename(name)))
            loaded = name == ".env"
            yield Variable(entry.name, source, example, optional, loaded, is_example=is_example)


def _in_app_json(folder: Folder) -> Iterator[Variable]:
    for name, entry in folder.json("app.json")["env"].table.items():
        yield Variable(
            name,
            "app.json",
            entry.text or entry["value"].text,
            optional=entry["required"].value is False,
            random=entry["generator"].text == "secret",
        )
