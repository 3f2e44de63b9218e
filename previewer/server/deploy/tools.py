"""Where in a guest the conda-forge packages that `[machine]` asks for go. Pure.

conda-forge is one source for Python, Node.js and the rest. Installing them is a step, so a base
keeps them, and a pull request can change them without a new image.
"""

import hashlib
import shlex
from dataclasses import dataclass

from previewer.common.config.project import Machine
from previewer.common.guest import GUEST_INSTALLER, GUEST_LANGUAGES, IMAGE_POSTGRES


@dataclass(frozen=True)
class Prefix:
    """Packages that are installed together, by one step."""

    step: str
    folder: str
    packages: tuple[str, ...]

    @property
    def command(self) -> str:
        return shlex.join([GUEST_INSTALLER, self.folder, *self.packages])


def prefixes(machine: Machine) -> list[Prefix]:
    """Return the prefixes that `[machine]` asks for.

    Each goes ahead of the one before it on PATH, so a Python that a tool brings hides no chosen
    one.
    """
    found = [
        Prefix(f"{name} {version}", f"{GUEST_LANGUAGES}/{name}-{version}", (f"{name}={version}",))
        for name, version in machine.languages.items()
    ]
    if tools := tuple(sorted(machine.tools)):
        # The tools share one folder, so that Maven finds the chosen Java, and Ruby its compiler.
        digest = hashlib.sha256(" ".join(tools).encode()).hexdigest()[:12]
        found.insert(0, Prefix("conda-forge tools", f"{GUEST_LANGUAGES}/tools-{digest}", tools))
    return found


def other_postgres(machine: Machine) -> int | None:
    """Return the version of PostgreSQL that has to be installed, since it is not the image's."""
    return None if machine.postgres_version == IMAGE_POSTGRES else machine.postgres_version


def path_folders(machine: Machine) -> list[str]:
    """Return the folders of installed programs. Each goes ahead of the one before it on PATH."""
    folders = [f"{prefix.folder}/bin" for prefix in prefixes(machine)]
    if version := other_postgres(machine):
        folders.append(f"{GUEST_LANGUAGES}/postgres-{version}/clients")
    return folders


def node_folder(installed: list[Prefix]) -> str:
    """Return the folder that has the headers of the Node.js in use."""
    for prefix in installed:
        if any(each.partition("=")[0] == "nodejs" for each in prefix.packages):
            return prefix.folder
    return "/usr"
