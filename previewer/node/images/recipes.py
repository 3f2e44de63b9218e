"""Recipes: what an image is made from. A hash of its recipe names an image.

The default image has compilers and headers. Machines share its blocks, so they cost a preview
nothing, and a fork can build with no network.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from previewer.common.config.mirrors import PackageMirrors, host_mirrors
from previewer.common.errors import Invalid
from previewer.common.guest import BROWSER_IMAGE
from previewer.node.storage.files import digest

if TYPE_CHECKING:  # __main__.py runs before pydantic is installed
    from previewer.common.config.settings import ImageSettings, MirrorSettings

FORMAT = 2  # raise it when the builder would make something else from the same inputs
SUITE = "trixie"
MINIMAL = "minimal"
PLAYBOOKS = Path(__file__).with_name("playbooks")
HOST_AUTHORITIES = Path("/usr/local/share/ca-certificates")

_BESIDE_A_PLAYBOOK = ("files", "roles", "tasks", "templates", "vars")


@dataclass(frozen=True)
class Recipe:
    """Everything that an image is made from."""

    name: str
    mirrors: PackageMirrors
    authorities: list[str]
    packages: list[str]
    # The hash of each file that Ansible reads.
    playbooks: dict[str, str]
    # A relative path starts at PLAYBOOKS.
    own_playbook: str | None = None
    # A minimal image lacks the default one's languages and services, and is quick to build.
    minimal: bool = False

    @property
    def id(self) -> str:
        return f"{self.name}-{digest(FORMAT, SUITE, asdict(self))}"

    @property
    def bootstrap_id(self) -> str:
        """The name of the slow first stage, which a change to a role leaves alone."""
        mirrors = self.mirrors.debian, self.mirrors.debian_security
        return f"bootstrap-{digest(FORMAT, SUITE, mirrors, self.packages)}"


def find_recipes(
    images: Mapping[str, "ImageSettings"], mirrors: "MirrorSettings | None" = None
) -> dict[str, Recipe]:
    """Return the recipes of previewer's own images and of the operator's, by name.

    Each of the operator's images adds a playbook to the default one.
    """
    default = find_recipe(mirrors)
    recipes = {default.name: default, MINIMAL: replace(default, name=MINIMAL, minimal=True)}
    recipes[BROWSER_IMAGE] = replace(
        recipes[MINIMAL],
        name=BROWSER_IMAGE,
        playbooks=default.playbooks | _hashes(PLAYBOOKS, [PLAYBOOKS / "browser.yml"]),
        own_playbook="browser.yml",
    )
    for name, image in images.items():
        if not image.playbook.is_file():
            raise Invalid(f"{image.playbook} is not a file.", f"Correct images.{name}.playbook.")
        folder = image.playbook.parent
        beside = (file for each in _BESIDE_A_PLAYBOOK for file in folder.glob(f"{each}/**/*"))
        own = {f"own/{k}": v for k, v in _hashes(folder, [image.playbook, *beside]).items()}
        recipes[name] = replace(
            default, name=name, playbooks=default.playbooks | own, own_playbook=str(image.playbook)
        )
    return recipes


def find_recipe(mirrors: "MirrorSettings | None" = None) -> Recipe:
    """Return the default image's recipe on this host."""
    sources = [*PLAYBOOKS.glob("image*.yml"), *PLAYBOOKS.glob("roles/guest_*/**/*")]
    return Recipe(
        name="default",
        mirrors=host_mirrors(mirrors),
        authorities=[
            certificate
            for file in sorted(HOST_AUTHORITIES.rglob("*.crt"))
            for certificate in re.findall(
                r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----",
                file.read_text(errors="replace"),
            )
        ],
        packages=re.sub(r"#.*", "", (PLAYBOOKS / "packages.txt").read_text()).split(),
        playbooks=_hashes(PLAYBOOKS, sources),
    )


def _hashes(folder: Path, sources: Iterable[Path]) -> dict[str, str]:
    return {
        str(file.relative_to(folder)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sources
        if file.is_file() and file.suffix != ".pyc"
    }
