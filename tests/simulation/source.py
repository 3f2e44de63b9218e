"""Commits as values, and mirrors that hold them."""

import json
from dataclasses import dataclass, field, replace
from functools import cache

from previewer.common.config.project import FILE_NAME, parse_project
from previewer.common.errors import Invalid, Unavailable
from previewer.server.source.mirror import Merged


@dataclass(frozen=True)
class Config:
    """What varies in a previewer.toml. A commit has None for no file."""

    allow: tuple | None = None
    forks: str = "approve"
    bots: str = "isolated"
    access: str | None = None
    on_data_loss: str = "report"
    memory: str = "1GiB"
    services: tuple = ()
    branches: tuple = ()
    broken: bool = False
    # The command of the last step.
    check: str = "check"
    # The whole file, in the place of all the above.
    text: str | None = None


FAILING = "false"
# The migration that destroys data.
DROP = "drop"
# Migrations that begin so have a file of their own name, so git merges them with any others. Two
# that begin with LEAF fail together, as two leaves of Django's do.
NAMED, LEAF = "named ", "named leaf "


@cache
def project_of(config):
    lines = [
        f'machine.memory = "{config.memory}"',
        f"machine.services = {json.dumps(config.services)}",
        'steps.install = { run = "install", watch = ["lock"] }',
        'steps.migrate = "migrate"',
        'steps.seed = "seed"',
        f'steps.check = {{ run = "{config.check}", watch = [] }}',
        'processes.web = { run = "serve", port = 8000 }',
        f'preview.forks = "{config.forks}"',
        f'preview.on_data_loss = "{config.on_data_loss}"',
        f"preview.branches = {json.dumps(config.branches)}",
        f'preview.bots = "{config.bots}"',
        f'preview.access = "{config.access}"' if config.access else "",
        "" if config.allow is None else f"egress.allow = {json.dumps(config.allow)}",
    ]
    return parse_project((config.text or "\n".join(lines)).encode())


@dataclass(frozen=True)
class Commit:
    sha: str = ""
    parent: "Commit | None" = field(default=None, repr=False)
    config: Config | None = Config()
    # The content of each migration.
    migrations: tuple = ("init",)
    # The content of the file that `install` watches.
    lock: str = "1"
    fails: bool = False
    by_fork: bool = False
    # The mean time that each of its steps takes.
    step_seconds: float = 1

    @property
    def files(self):
        numbered = enumerate(self.migrations, 1)
        return {_path(number, each): each for number, each in numbered} | {"lock": self.lock}

    @property
    def has_two_leaves(self):
        return sum(each.startswith(LEAF) for each in self.migrations) > 1

    @property
    def history(self):
        commit = self
        while commit:
            yield commit.sha
            commit = commit.parent


def _path(number, content):
    name = (
        f"9999_{content.replace(' ', '_')}" if content.startswith(NAMED) else f"{number:04}_change"
    )
    return f"migrations/{name}.sql"


class Commits(dict):
    def add(self, parent, **changes):
        sha = f"{len(self) + 1:07x}".ljust(40, "c")
        fields = {"sha": sha, "parent": parent, "fails": False, **changes}
        self[sha] = replace(parent or Commit(), **fields)
        return self[sha]


class GitMirror:
    def __init__(self, world):
        self._world = world
        self._held = {}
        self._default = None
        self._merges = {}

    def fetch(self, remote, default_branch, pull=None):
        github = self._world.github

        def download():
            self.hold(github.default)
            if pull:
                self.hold(github.pulls[pull].head)
            self.set_default(github.default.sha)

        self._world.faults.call("git.fetch", download)

    def branches(self, remote):
        def listing():
            if (github := self._world.github).hidden:
                raise Unavailable("git ls-remote failed: not found.")
            return {name: head.sha for name, head in github.heads.items()}

        return self._world.faults.call("git.list", listing)

    def fetch_branch(self, remote, branch):
        def download():
            if (head := self._world.github.heads.get(branch)) is None:
                raise Unavailable("git fetch failed: no such ref.")
            self.hold(head)
            return head.sha

        return self._world.faults.call("git.fetch", download)

    def fetch_fork(self, remote, pull, max_bytes):
        self._world.faults.call("git.fetch", lambda: self.hold(self._world.github.pulls[pull].head))

    def hold(self, commit):
        while commit and commit.sha not in self._held:
            self._held[commit.sha], commit = commit, commit.parent

    def receive(self, pack, commits):
        self.hold(pack)

    def add_empty(self, text):
        if not self._held:
            self.hold(self._world.commits.add(None, config=Config(text=text), migrations=()))
        return next(iter(self._held))

    def exists(self):
        return bool(self._held)

    def has(self, sha):
        return sha in self._held

    def project(self, sha):
        config = self._held[sha].config if sha in self._held else None
        if config and config.broken:
            raise Invalid(f"{FILE_NAME} is not TOML.", "Mend it.")
        return project_of(config) if config else None

    def set_default(self, sha):
        if not ((config := self._held[sha].config) and config.broken):
            self._default = sha

    def default_sha(self):
        return self._default

    def default_project(self):
        return self.project(self._default) if self._default else None

    def files(self, sha, max_bytes):
        return self._held[sha].files

    def read(self, name, max_bytes):
        return b""

    def is_ancestor(self, sha, of):
        commit = self._held.get(of)
        while commit and commit.sha != sha:
            commit = commit.parent
        return commit is not None

    def merge_base(self, sha, other):
        if not (self.has(sha) and self.has(other)):
            raise Unavailable("git merge-base failed: no such commit.")
        theirs = set(self._held[other].history)
        return next((each for each in self._held[sha].history if each in theirs), None)

    def merge(self, sha, onto, max_bytes):
        if (sha, onto) not in self._merges:
            self._merges[sha, onto] = self._merge(self._held[sha], self._held[onto])
        return self._merges[sha, onto]

    def _merge(self, own, theirs):
        common, files, conflicts = self._held[self.merge_base(own.sha, theirs.sha)], {}, []
        for path in sorted({*own.files, *theirs.files}):
            was, *sides = (each.files.get(path) for each in (common, own, theirs))
            changed = {each for each in sides if each != was}
            conflicts += [path] * (len(changed) > 1)
            files[path] = changed.pop() if changed else was
        if conflicts:
            return Merged(None, tuple(conflicts))
        merged = self._world.commits.add(
            theirs,
            config=theirs.config if own.config == common.config else own.config,
            lock=files.pop("lock"),
            migrations=tuple(filter(None, files.values())),
            by_fork=own.by_fork,
        )
        self._world.invariants.merged_from[merged.sha] = own.sha
        self.hold(merged)
        return Merged(merged.sha)

    def prune(self, keep):
        pass


class GitMirrors(dict):
    def __init__(self, world):
        self._world = world

    def __missing__(self, origin):
        return self.setdefault(origin, GitMirror(self._world))

    def collect(self, is_needed):
        pass
