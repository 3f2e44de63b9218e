"""What a stack makes of one folder: the part of a previewer.toml that builds and runs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Literal

from previewer.cli.init.folder import Folder
from previewer.cli.init.variables import Variable

Database = Literal["sqlite", "postgres", "mariadb"]
GUESSED_PORT = "Change the port, unless the app listens on $PORT or on this one."
_PAGE_SUFFIXES = (
    "html htm erb haml slim twig blade.php j2 jinja jinja2 ejs pug hbs njk tmpl gohtml templ jsp "
    "vue svelte astro jsx tsx"
)
_PAGES = [f"**/*.{suffix}" for suffix in _PAGE_SUFFIXES.split()]


class Rank(IntEnum):
    """The ways to run a repository, in order of preference."""

    NATIVE = auto()  # quicker than a container, and possible on every runtime
    CONTAINER = auto()
    LAST_RESORT = auto()


@dataclass(frozen=True)
class Entry:
    """A step or a process."""

    name: str
    keys: dict[str, object]
    comment: str | None = None

    @classmethod
    def at(
        cls, folder: Folder, name: str, run: str | None, comment: str | None, **keys: object
    ) -> "Entry":
        keys = {"run": run, "dir": None if folder.name == "." else folder.name, **keys}
        return cls(name, {key: value for key, value in keys.items() if value is not None}, comment)


@dataclass
class App:
    folder: Folder
    kind: str
    rank: Rank = Rank.NATIVE
    in_container: bool = False
    front_end: bool = False
    # Whether the app still builds assets when another stack serves the folder.
    builds_assets: bool = False
    # The folder into which it builds a site of plain files.
    output: str | None = None
    # The built files that its image holds, and the folders of the front ends that it builds.
    carries: list[str] = field(default_factory=list)
    asset_folders: list[Folder] = field(default_factory=list)
    # For each folder, the scripts that its image's stages build with, each after its variables.
    image_builds: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    # Whether browsers reach it under its front end's URL.
    behind_front_end: bool = False
    why_docker: str | None = None

    memory: int = 1  # GiB
    languages: dict[str, str] = field(default_factory=dict)
    tools: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    services: list[str] = field(default_factory=list)
    # The databases that the app has a driver for, with its default first. None if it brings its own
    # servers.
    databases: list[Database] | None = field(default_factory=list)
    # The further databases that it can use, if its settings name them. None is any.
    drivers: list[Database] | None = None
    # The databases that its Compose file runs.
    stated_databases: list[Database] = field(default_factory=list)
    postgres_version: str | None = None

    installs: list[Entry] = field(default_factory=list)
    steps: list[Entry] = field(default_factory=list)
    # The first process serves HTTP. With none, the stack has not found a server.
    processes: list[Entry] = field(default_factory=list)
    # The paths of the main URL that lead to its server.
    routes: list[Entry] = field(default_factory=list)
    # The command that runs a script of its package.json. Only a JavaScript app has one.
    run_script: str = ""
    # Shell code to put before a Procfile's commands.
    activate: str = ""
    # The servers that a Procfile may name, and that would not do here.
    unfit_servers: list[str] = field(default_factory=list)
    # The command that runs its framework's own commands, such as `python manage.py`.
    manage: str = ""
    seed_example: str | None = None
    # Whether the command that starts it also makes its first rows.
    seeds_itself: bool = False
    # How to log in to the account that one of its steps makes.
    note: str = ""
    # For each role, the command that makes its session.
    logins: dict[str, str] = field(default_factory=dict)

    # The variables that the framework's conventions settle. None keeps one out of the file.
    env: dict[str, str | None] = field(default_factory=dict)
    # The variables that the app cannot do without, each with the file that says so.
    needs: dict[str, str] = field(default_factory=dict)
    # The variables that its Compose file sets, and those that its image has.
    variables: dict[str, Variable] = field(default_factory=dict)
    defaults: dict[str, Variable] = field(default_factory=dict)
    # The host names of the containers, all of which are now this machine.
    hosts: list[str] = field(default_factory=list)
    # Whether its framework reads DATABASE_URL, or `env` points it at the database.
    finds_database: bool = False
    gaps: list[str] = field(default_factory=list)

    @property
    def has_pages(self) -> bool:
        """Whether the app shows pages to a browser, and is not only an API."""
        return bool(self.front_end or self.logins or self.folder.top.find(*_PAGES))

    def install(self, run: str, *watch: str, at: Folder | None = None, **keys: object) -> None:
        folder = at or self.folder
        self.installs.append(
            Entry.at(folder, "install", run, None, watch=folder.watch(*watch), **keys)
        )

    def step(self, name: str, run: str, comment: str | None = None, **keys: object) -> None:
        self.steps.append(Entry.at(self.folder, name, run, comment, **keys))

    def migrate(self, run: str, at: Folder | None = None) -> None:
        comment = "A checkpoint is taken before it."
        self.steps.append(Entry.at(at or self.folder, "migrate", run, comment))

    def serve(
        self, run: str, port: int = 8000, comment: str | None = None, *, host: str | None = None
    ) -> None:
        """Set the process that serves HTTP. `host` is a name from the app's fixed list of hosts."""
        if host:
            comment = f"The app accepts only host names that it knows, so it is told {host}."
        name = "web" if self.folder.name == "." else self.folder.name.rpartition("/")[2]
        self.processes[:1] = [
            Entry.at(self.folder, name, run, comment, port=port, host_header=host)
        ]

    def process(
        self, name: str, run: str | None, comment: str | None = None, **keys: object
    ) -> None:
        self.processes.append(Entry.at(self.folder, name, run, comment, **keys))

    def run_in_production(self) -> None:
        """Set NODE_ENV for the server and its database. In [env], npm would install too little."""
        steps = (each for each in self.steps if each.name in ("migrate", "seed"))
        for each in (self.processes[0], *steps):
            each.keys["env"] = {"NODE_ENV": "production"}

    def build_as(self, image_builds: Mapping[str, list[tuple[str, str]]]) -> None:
        """Build a JavaScript app with the scripts that a Dockerfile runs in its folder."""
        if not (self.run_script and (scripts := image_builds.get(self.folder.name))):
            return
        run = " && ".join(dict.fromkeys(f"{env}{self.run_script} {name}" for env, name in scripts))
        build = next((each for each in self.steps if each.name == "build"), None)
        if build is None:
            self.steps.insert(0, Entry.at(self.folder, "build", run, None))
            self.memory, self.builds_assets = max(self.memory, 2), True
        elif build.keys.get("dir", ".") == self.folder.name:
            build.keys["run"] = run

    def build_after(self, assets: "App") -> None:
        """Take over the installs and build steps of the app that builds this one's assets."""
        self.installs += [each for each in assets.installs if each.name == "install"]
        self.asset_folders.append(assets.folder)
        self.steps[:0] = [each for each in assets.steps if each.name.startswith("build")]
        self.languages = assets.languages | self.languages
        self.memory = max(self.memory, assets.memory)
        self.activate += assets.activate if assets.folder.name == self.folder.name else ""
