"""Which package manager a project uses, and how that words each command."""

import re
import shlex
from dataclasses import dataclass

from previewer.cli.init import versions
from previewer.cli.init.containers import dockerfile
from previewer.cli.init.stacks.javascript.package import Package

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
ACTIVATE = "export PATH=$PWD/node_modules/.bin:$PATH; "
INSTALL_GLOBALLY = "npm i --global --prefix ~/.local"


@dataclass(frozen=True)
class Manager:
    name: str
    # A version or a range, as npm takes it. None is the npm that comes with Node.js.
    version: str | None
    lock: str | None
    # The Dockerfile's own line that installs with npm, which shows what the lock file needs.
    in_image: str = ""

    @property
    def major(self) -> int:
        return int(versions.number(self.version or "", 1) or 0)

    @property
    def is_modern_yarn(self) -> bool:
        return self.name == "yarn" and self.major > 1

    @property
    def install(self) -> str:
        if self.name == "npm":
            npm = f"npx --yes {shlex.quote(f'npm@{self.version}')}" if self.version else "npm"
            is_strict = self.lock and not re.match(r"npm i(nstall)?\b", self.in_image)
            peers = " --legacy-peer-deps" if re.search("legacy-peer|--force", self.in_image) else ""
            return f"{npm} {'ci' if is_strict else 'install'} --no-audit{peers}"
        package = "@yarnpkg/cli-dist" if self.is_modern_yarn else self.name
        frozen = " --immutable" if self.is_modern_yarn else " --frozen-lockfile"
        get = f"{INSTALL_GLOBALLY} {shlex.quote(f'{package}@{self.version}')}"
        # With its usual hard links, a large install runs out of open files under gVisor.
        copy = " --package-import-method copy" if self.name == "pnpm" else ""
        return f"{get} && {self.name} install{frozen if self.lock else ''}{copy}"

    def run(self, script: str) -> str:
        return f"{self.name} run {script}"

    def exec(self, command: str) -> str:
        prefix = {"npm": "npx", "pnpm": "pnpm exec", "yarn": "yarn run", "bun": "bun run"}
        return f"{prefix[self.name]} {command}"

    def node(self, file: str) -> str:
        return f"{'yarn node' if self.is_modern_yarn else 'node'} {shlex.quote(file)}"


def manager_of(root: Package) -> Manager:
    folder, wanted = root.folder, root.data["devEngines"]["packageManager"]
    stated = root.data["packageManager"].text or f"{wanted['name'].text}@{wanted['version'].text}"
    name, _, version = stated.lower().partition("+")[0].partition("@")
    if name not in _LOCKS.values():
        by_engine = (each for each in ("pnpm", "bun") if root.data["engines"][each])
        unlocked = "pnpm" if folder.has("pnpm-workspace.yaml") else next(by_engine, "npm")
        name, version = _LOCKS.get(folder.has(*_LOCKS) or "", unlocked), ""
    lock = folder.has(*(file for file, owner in _LOCKS.items() if owner == name))
    if version or name == "npm":
        files = dockerfile.text_of(*folder.and_parents())
        line = re.search(r"(?m)npm (ci|install|i)( +--(?!global)\S+)* *($|&&|\\)", files)
        return Manager(name, version or None, lock, line[0] if line else "")
    text = folder.search(lock or "")
    if name == "pnpm":
        # One lock format serves pnpm 9 and later. From 10 on, pnpm runs no dependency's build
        # unless it is listed.
        settings = folder.read("package.json") + folder.read("pnpm-workspace.yaml")
        listed = "10" if re.search("BuiltDependencies|allowBuilds", settings) else "9"
        newer = "10" if folder.has("pnpm-workspace.yaml") and not root.members else listed
        usual = {"5": "7", "6": "8"}.get(versions.number(text[:40], 1) or "", newer)
    else:
        modern = "__metadata:" in text or folder.has(".yarnrc.yml")
        usual = "latest" if name == "bun" else "4" if modern else "1"
    pin = versions.number(
        versions.pinned(folder, [f".{name}-version"], [name]) or root.data["volta"][name].text
    )
    range_ = root.data["engines"][name].text
    fits = usual != "latest" and versions.allowed([usual], range_)
    return Manager(name, pin or (usual if fits or not range_ else range_), lock)
