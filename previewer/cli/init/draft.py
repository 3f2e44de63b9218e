"""A previewer.toml in the making."""

import itertools
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from previewer.cli.init.app import App, Entry
from previewer.cli.init.gaps import MARK
from previewer.common.config.project import MAIL
from previewer.common.config.services import S3, SERVICES
from previewer.common.names import slug
from previewer.common.templating import templates_in


@dataclass
class Draft:
    found: list[str] = field(default_factory=list)
    # What a person has to fill in.
    gaps: list[str] = field(default_factory=list)
    memory: int = 1
    languages: dict[str, str] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)  # by package
    packages: list[str] = field(default_factory=list)
    services: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    steps: dict[str, Entry] = field(default_factory=dict)
    processes: dict[str, Entry] = field(default_factory=dict)
    seed_example: str = "./load-demo-data"
    logins: dict[str, str] = field(default_factory=dict)
    note: str = ""
    why_docker: str | None = None
    has_pages: bool = False
    # The name of the process that serves each folder.
    servers: dict[str, str] = field(default_factory=dict)

    def add(self, app: App) -> None:
        """Merge an app into the draft. Of two versions of a language, the first app's is kept."""
        _extend(self.found, filter(None, [app.kind]))
        _extend(self.gaps, app.gaps)
        _extend(self.packages, app.packages)
        _extend(self.services, app.services)
        self.memory = max(self.memory, app.memory)
        self.languages = app.languages | self.languages
        self.tools = {each.partition("=")[0]: each for each in app.tools} | self.tools
        self.why_docker = app.why_docker
        self.has_pages = self.has_pages or app.has_pages
        self.note = self.note or app.note
        self.seed_example = app.seed_example or self.seed_example
        enter = "" if app.folder.name == "." else f"cd {shlex.quote(app.folder.name)} && "
        self.logins = {name: enter + run for name, run in app.logins.items()} | self.logins
        for step in (*app.installs, *app.steps):
            # The members of a workspace share its steps.
            if step not in self.steps.values():
                self.steps[_unused(step.name, self.steps)] = step
        for process in app.processes:
            reserved = () if app.in_container else (MAIL, S3)
            name = _unused(slug(process.name, 17), (*self.processes, *reserved))
            self.servers.setdefault(app.folder.name, name)
            taken = {each.keys.get("port") for each in self.processes.values()}
            if isinstance(port := process.keys.get("port"), int):
                process.keys["port"] = next(n for n in itertools.count(port) if n not in taken)
            self.processes[name] = process
        for route in app.routes:
            route.keys["port"] = app.processes[0].keys["port"]
            self.processes[_unused(slug(route.name, 17), self.processes)] = route

    def render(self) -> str:
        template = templates_in("cli/init/templates").get_template("previewer.toml.j2")
        return template.render(vars(self), one_line=_one_line, mark=MARK, offered=list(SERVICES))


def _one_line(text: str) -> str:
    """Return a repository's text in a form that a TOML comment can hold."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _extend(items: list[str], more: Iterable[str]) -> None:
    items[:] = dict.fromkeys((*items, *more))


def _unused(name: str, taken: Collection[str]) -> str:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)
