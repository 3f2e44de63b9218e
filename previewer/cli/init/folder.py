"""A folder of a repository as a deploy will see it: without the files that git ignores."""

import json
import os
import posixpath
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import yaml

from previewer.common.errors import Invalid

MAX_READ = 8 * 1024**2  # of a longer file, only this much is searched
MAX_PARSED = 1024**2
MAX_CHILDREN = 100
_NOT_THE_APP = re.compile(
    r"(^|/)(\.[^/]*|node_modules|venv|env|tests?|e2e|examples?|docs|vendor|fixtures)/"
)
_LIST = (
    "-c",
    "core.fsmonitor=false",
    "ls-files",
    "-z",
    "--cached",
    "--others",
    "--exclude-standard",
)


@dataclass(frozen=True)
class Document:
    """Parsed data of any shape. What is absent, or is not of the kind asked for, is empty."""

    value: object = None

    def __getitem__(self, key: str) -> "Document":
        return Document(self.value.get(key) if isinstance(self.value, dict) else None)

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def text(self) -> str:
        return _text(self.value).strip() if isinstance(self.value, str | int | float) else ""

    @property
    def table(self) -> dict[str, "Document"]:
        return {_text(key): self[key] for key in self.value} if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["Document"]:
        return [Document(each) for each in self.value] if isinstance(self.value, list) else []


def _text(value: object) -> str:
    """Return the value as text that UTF-8 can hold. JSON and YAML can have lone surrogates."""
    return re.sub(r"[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", str(value))


def contains(folder: str, path: str) -> bool:
    """Whether a path is the folder, or is inside it. Both must be normalised."""
    return folder in (".", "/", path) or path.startswith(f"{folder}/")


def plain_spaces(text: str) -> str:
    """Replace the odd spaces that come with text copied from a web page, except inside quotes."""
    odd = r"""("[^"\n]*"|'[^'\n]*')|([^\S\n\t ])|[\u200b\u2060\ufeff]"""
    return re.sub(odd, lambda match: match[1] or (" " if match[2] else ""), text)


@dataclass(frozen=True)
class Folder:
    root: Path
    files: frozenset[str]  # of the whole repository
    name: str = "."

    @classmethod
    def at(cls, root: Path) -> "Folder":
        listing = subprocess.run(["git", "-C", root, *_LIST], capture_output=True, check=False)
        if listing.returncode:
            # The folder is not a repository yet, and git still knows best what it would ignore.
            with tempfile.TemporaryDirectory() as empty:
                subprocess.run(["git", "init", "--quiet", "--bare", empty], check=True)
                git = ["git", "-C", str(root), f"--git-dir={empty}", "--work-tree=.", *_LIST]
                listing = subprocess.run(git, capture_output=True, check=True)
        names = os.fsdecode(listing.stdout).split("\0")
        return cls(root.resolve(), frozenset(filter(str.isprintable, names)))

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, name=self._in_root(name))

    @property
    def top(self) -> "Folder":
        return self if self.name == "." else replace(self, name=".")

    @property
    def is_tracked(self) -> bool:
        """Whether a checkout has it."""
        return any(contains(self.name, each) for each in self.files)

    @property
    def project_names(self) -> list[str]:
        """The names that the repository goes by, in lower-case letters and digits."""
        python = self.top.toml("pyproject.toml")
        manifests = (self.top.json("package.json"), python["project"], python["tool"]["poetry"])
        names = (self.root.name, *(each["name"].text for each in manifests))
        return [name for each in names if len(name := re.sub(r"[^a-z0-9]", "", each.lower())) > 2]

    def path_to(self, other: "Folder") -> str:
        return posixpath.relpath(f"/{other.name}", f"/{self.name}")

    def has(self, *names: str) -> str | None:
        """Return the first name that is a file. A link out of the repository does not count."""
        for name in names:
            if self._in_root(name) in self.files:
                path = Path(os.path.realpath(self.root / self._in_root(name)))
                if path.is_relative_to(self.root) and path.is_file():
                    return name
        return None

    def read(self, *names: str) -> str:
        """Return the text of the first file that exists, or an empty string."""
        text = self.search(name := self.has(*names) or "")
        if "\0" in text:
            raise Invalid(
                f"{self._in_root(name)} is not UTF-8 text. It may be UTF-16, from PowerShell.",
                "Save it as UTF-8.",
            )
        return text

    def search(self, name: str) -> str:
        """Return a file's text like `read`, but accept any content, since it is only searched."""
        if not self.has(name):
            return ""
        try:
            with (self.root / self.name / name).open(
                encoding="utf-8-sig", errors="replace"
            ) as file:
                return file.read(MAX_READ)
        except OSError as error:
            message = f"{self._in_root(name)} cannot be read: {error.strerror}."
            raise Invalid(message, "Check its permissions.") from None

    def json(self, *names: str) -> Document:
        return self._parse(names, json.loads)

    def toml(self, *names: str) -> Document:
        return self._parse(names, tomllib.loads)

    def yaml(self, *names: str) -> Document:
        # Every value stays text, or YAML 1.1 would read 80:22 as one number in base 60.
        return self._parse(names, partial(yaml.load, Loader=yaml.BaseLoader))

    def find(self, *patterns: str) -> list[str]:
        """Return the app's own files that match, ordered by pattern and then by depth."""
        found: dict[str, None] = {}
        for pattern in patterns:
            escaped = re.escape(pattern).replace(r"\*\*/", "(.+/)?").replace(r"\*", "[^/]*")
            found |= dict.fromkeys(filter(re.compile(escaped).fullmatch, self._own_files))
        return list(found)

    def children(self) -> list["Folder"]:
        """Return the folders where the apps of a monorepo may be."""
        files = self.find("*/*", "apps/*/*", "services/*/*", "packages/*/*")
        names = list(dict.fromkeys(map(posixpath.dirname, files)))
        return [self / name for name in names[:MAX_CHILDREN]]

    def and_parents(self) -> Iterator["Folder"]:
        yield self
        if self.name != "." and not self.name.startswith(("..", "/")):
            yield from (self / "..").and_parents()

    def watch(self, *patterns: str) -> list[str]:
        """Return the patterns for a step's `watch`, anchored at this folder."""
        start = "" if self.name == "." else re.sub(r"[][*?\\]", r"\\\g<0>", f"/{self.name}")
        return [f"{start}/{each}" for each in dict.fromkeys(patterns)]

    @cached_property
    def _own_files(self) -> list[str]:
        start = "" if self.name == "." else f"{self.name}/"
        inside = (each.removeprefix(start) for each in self.files if each.startswith(start))
        own = (each for each in inside if not _NOT_THE_APP.search(each))
        return sorted(own, key=lambda each: (each.count("/"), each))

    def _in_root(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.name, name))

    def _parse(self, names: tuple[str, ...], parse: Callable[[str], object]) -> Document:
        if not (name := self.has(*names)) or not (text := self.read(name)).strip():
            return Document()
        try:
            if len(text) > MAX_PARSED:
                raise ValueError(f"it is larger than {MAX_PARSED // 1024**2} MiB")
            return Document(parse(text))
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            reason = " ".join(str(error).split())[:300]
            raise Invalid(
                f"{self._in_root(name)} cannot be read: {reason}.", "Mend it first."
            ) from None
