"""A package.json, and the workspace that it is in."""

import fnmatch
import posixpath
import re
from dataclasses import dataclass
from functools import cached_property

from previewer.cli.init import versions
from previewer.cli.init.folder import Document, Folder

MAX_MEMBERS = 100


@dataclass(frozen=True)
class Package:
    folder: Folder

    @cached_property
    def data(self) -> Document:
        return self.folder.json("package.json")

    @cached_property
    def dependencies(self) -> dict[str, Document]:
        return self.data["devDependencies"].table | self.data["dependencies"].table

    def uses(self, *names: str) -> str | None:
        return next((name for name in names if name in self.dependencies), None)

    def major(self, name: str) -> int | None:
        text = self.dependencies.get(name, Document()).text
        return 999 if text in ("latest", "*") else int(versions.number(text, 1) or 0) or None

    def script(self, name: str) -> str:
        return self.data["scripts"][name].text

    def config(self, tool: str) -> str:
        text = self.folder.read(
            *(f"{tool}.config.{end}" for end in ("ts", "js", "mjs", "mts", "cjs"))
        )
        return re.sub(r"(?m)^\s*//.*", "", text)

    @cached_property
    def members(self) -> list[str]:
        """The patterns of the folders in its workspace."""
        own = self.data["workspaces"]
        listed = (
            own.items
            or own["packages"].items
            or self.folder.yaml("pnpm-workspace.yaml")["packages"].items
        )
        return [posixpath.normpath(each.text) for each in listed if each.text.strip("./")]

    @cached_property
    def member_packages(self) -> list["Package"]:
        files = self.folder.find(*(f"{each}/package.json" for each in self.members[:MAX_MEMBERS]))
        return [Package(self.folder / posixpath.dirname(each)) for each in files[:MAX_MEMBERS]]

    @cached_property
    def schema_owner(self) -> "Package":
        """The package with its database's schema: itself, or one of its workspace that it uses."""
        used = (
            each for each in self.workspace.member_packages if self.uses(each.data["name"].text)
        )
        owners = (
            each
            for each in (self, *used)
            if each.uses("prisma", "drizzle-kit")
            and each.folder.find("**/*.prisma", "drizzle.config.*")
        )
        return next(owners, self)

    @cached_property
    def workspace(self) -> "Package":
        """The root package of its workspace, where installs run. That may be the package itself."""
        for parent in map(Package, list(self.folder.and_parents())[1:]):
            path = posixpath.relpath(self.folder.name, parent.folder.name)
            if any(fnmatch.fnmatchcase(path, each) for each in parent.members):
                return parent
        return self
