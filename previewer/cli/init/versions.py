"""The usual ways to state a language's version."""

import re
from collections.abc import Sequence
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from semantic_version import NpmSpec, Version

from previewer.cli.init.containers import dockerfile
from previewer.cli.init.folder import Folder

_MISE_FILES = ("mise.toml", ".mise.toml", ".config/mise.toml")


def pinned(folder: Folder, files: Sequence[str], names: Sequence[str]) -> str:
    """Return the version that a file such as .nvmrc pins, or else asdf's or mise's file.

    Those two know the language by `names`. As with them, a folder inherits from its parents.
    """
    for each in folder.and_parents():
        stated = [line for name in files for line in _lines(each.read(name))[:1]]
        for tool, *versions in map(str.split, _lines(each.read(".tool-versions"))):
            stated += versions[:1] if tool.lower() in names else []
        for entry in (each.toml(*_MISE_FILES)["tools"][name] for name in names):
            entry = (entry.items or [entry])[0]
            stated.append(entry.text or entry["version"].text)
        if first := next(filter(None, stated), None):
            return first.lower()
    return ""


def in_dockerfile(folder: Folder, image: str) -> str:
    text = dockerfile.text_of(*folder.and_parents())
    tag = rf"^\s*FROM\s+(?:--\S+\s+)?(?:\S+/)?{image}:(\d[\d.]*)"
    argument = rf"^\s*ARG\s+{image}_VERSION=[\"']?(\d[\d.]*)"
    found = re.search(f"{tag}|{argument}", text, re.IGNORECASE | re.MULTILINE | re.ASCII)
    return found[1] or found[2] if found else ""


def number(text: str, parts: int = 3) -> str | None:
    """Return the version in text such as `python-3.12.2`, `v22` or `openjdk64-17.0.2`."""
    found = re.search(r"[0-9]{1,3}(\.[0-9]{1,3}){1,2}", text) or re.search(r"[0-9]{1,3}", text)
    return ".".join(found[0].split(".")[:parts]) if found else None


def allowed(series: Sequence[str], *ranges: str) -> list[str]:
    """Return the series whose latest release is in every range.

    An unreadable range excludes none.
    """
    return [each for each in series if all(_admits(text, each) for text in ranges)]


def _admits(text: str, series: str) -> bool:
    latest = ".".join([*series.split("."), "99", "99"][:3])
    with suppress(InvalidSpecifier):
        return SpecifierSet(text).contains(latest)
    # Poetry's and Composer's ranges are npm's, but for commas, single bars and spaces.
    text = re.sub(r"\s*\|+\s*", " || ", re.sub(r"(?<=[<>=^~])\s+", "", text.replace(",", " ")))
    with suppress(ValueError):
        return Version(latest) in NpmSpec(" ".join(text.split()))
    return True


def _lines(text: str) -> list[str]:
    return [line for each in text.splitlines() if (line := each.partition("#")[0].strip())]
