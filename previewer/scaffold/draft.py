"""A previewer.toml in the making, and the folders that it is made from."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from previewer.names import slug
from previewer.templating import templates_in

MAX_READ = 1024**2
_NOT_THE_APP = {"node_modules", "venv", "env", "test", "tests", "examples", "docs", "vendor"}


@dataclass(frozen=True)
class Folder:
    root: Path
    name: str = "."

    def has(self, *names: str) -> str | None:
        """The first that exists."""
        return next((each for each in names if (self.root / self.name / each).is_file()), None)

    def read(self, name: str) -> str:
        if not self.has(name):
            return ""
        with (self.root / self.name / name).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_READ)

    def find(self, *patterns: str) -> Iterator[str]:
        here = self.root / self.name
        for pattern in patterns:
            for path in sorted(each.relative_to(here) for each in here.glob(pattern)):
                if not any(part in _NOT_THE_APP or part.startswith(".") for part in path.parts):
                    yield path.as_posix()

    def children(self) -> list["Folder"]:
        return [Folder(self.root, name) for name in self.find("*/", "apps/*/")]

    def version(self, *files: str) -> str | None:
        """The first version number in a file such as .nvmrc."""
        found = re.search(r"\d{1,3}(\.\d{1,3})?", self.read(self.has(*files) or files[0]))
        return found[0] if found else None

    def watch(self, *names: str) -> list[str]:
        return [f"/{Path(self.name, each).as_posix()}" for each in names]


@dataclass(frozen=True)
class Entry:
    keys: dict[str, object]
    comment: str | None


@dataclass
class Draft:
    found: list[str] = field(default_factory=list)
    # What a person has to fill in or check.
    gaps: list[str] = field(default_factory=list)
    machine: dict[str, str] = field(default_factory=dict)
    services: list[str] = field(default_factory=list)
    steps: dict[str, Entry] = field(default_factory=dict)
    processes: dict[str, Entry] = field(default_factory=dict)
    seed_example: str = "./load-demo-data"

    def step(
        self, folder: Folder, name: str, run: str, comment: str | None = None, **keys: object
    ) -> None:
        self.steps[_unused(name, self.steps)] = Entry(_in(folder, run) | keys, comment)

    def process(
        self, folder: Folder, name: str, run: str | None, comment: str | None = None, **keys: object
    ) -> None:
        name = _unused(slug(name, 17), self.processes)
        self.processes[name] = Entry(_in(folder, run) | keys, comment)

    def serve(self, folder: Folder, run: str, port: int, *, checks_host: bool = False) -> None:
        taken = {each.keys.get("port") for each in self.processes.values()}
        keys = {"port": next(each for each in itertools.count(port) if each not in taken)}
        name = "web" if folder.name == "." else Path(folder.name).name
        if checks_host:
            comment = "The app accepts only host names that it knows, so it is told localhost."
            self.process(folder, name, run, comment, **keys, host_header="localhost")
        else:
            self.process(folder, name, run, None, **keys)

    def need(self, service: str) -> None:
        if service not in self.services:
            self.services.append(service)
            variable = "REDIS_URL" if service == "redis" else "DATABASE_URL"
            self.gaps.append(f"Have the app find {service} at ${variable}, unless it does.")

    def render(self) -> str:
        return templates_in("init").get_template("previewer.toml.j2").render(vars(self))


def _in(folder: Folder, run: str | None) -> dict[str, object]:
    keys = {"run": run, "dir": None if folder.name == "." else folder.name}
    return {key: value for key, value in keys.items() if value}


def _unused(name: str, taken: dict[str, Entry]) -> str:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)
