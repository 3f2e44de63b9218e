"""An image that a Dockerfile builds, and where its files lie in the checkout."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from previewer.cli.init.containers import dockerfile
from previewer.cli.init.containers.dockerfile import Stage, absolute
from previewer.cli.init.folder import Folder, contains
from previewer.common.guest import GUEST_CHECKOUT

_MANIFEST = re.compile(r"(^|/)(package[^/]*(\.json|\*)|pyproject\.toml|manage\.py)$")
_INSTALLED = re.compile(r"node_modules|site-packages|venv|[.-]lock\b")


@dataclass
class Image:
    """One stage of a Dockerfile."""

    stage: Stage
    # For each path in the image, the same file or folder in the checkout.
    places: dict[str, str] = field(default_factory=dict)
    # What the image takes from a JavaScript build, and puts elsewhere than the build did. Each is
    # a source and a target in the checkout.
    moves: list[tuple[str, str]] = field(default_factory=list)
    # All that it takes from such builds, as paths in the checkout.
    built: list[str] = field(default_factory=list)
    # The node_modules that it takes from another stage, each as a source and a target as above.
    packages: list[tuple[str, str]] = field(default_factory=list)
    # The stages that it copies from, directly or not.
    builders: dict[int, "Image"] = field(default_factory=dict, repr=False, compare=False)

    @property
    def is_javascript(self) -> bool:
        return bool(re.search(r"\b(node(js)?|bun)\b", self.stage.base))

    @property
    def stages(self) -> list["Image"]:
        return [*(self.builders[index] for index in sorted(self.builders)), self]

    def find(self, path: str) -> str | None:
        """Return the place in the checkout of an absolute path in the image, if it has one."""
        if not (above := [each for each in self.places if contains(each, path)]):
            return None
        nearest = max(above, key=len)
        return posixpath.normpath(self.places[nearest] + path[len(nearest) :])

    def translate(self, text: str) -> str:
        """Replace the image's paths in a command or a value with the machine's."""

        def replace(match: re.Match[str]) -> str:
            found = self.find(match[0])
            end = "/" if match[0].endswith("/") else ""
            return absolute(GUEST_CHECKOUT, found) + end if found else match[0]

        return re.sub(r"(?:(?<![\w./:}-])|(?<=:///)|(?<=file:))/[\w.-][\w./-]*", replace, text)


def build(context: Folder, file: str, target: str, mounts: Mapping[str, str]) -> Image:
    """Return the image of a Dockerfile, with the checkout's folders that are mounted into it."""
    parsed, images = dockerfile.read(context, file), list[Image]()
    for stage in parsed.stages[: parsed.stage(target) + 1]:
        images.append(_lay_out(stage, context, images))
    images[-1].places |= mounts
    return images[-1]


def looks_like_file(path: str) -> bool:
    return bool(re.search(r"[^/]\.\w+$|\*", path))


def _lay_out(stage: Stage, context: Folder, earlier: list[Image]) -> Image:
    image, root = Image(stage), context.top
    copies: list[tuple[str, str, Image | None]] = []
    homes: list[tuple[str, str, Image | None]] = []
    packages: list[tuple[str, str]] = []
    for copy in stage.copies:
        if copy.stage is None:
            builder, source = None, (context / copy.source.lstrip("/")).name
            is_file = bool(root.has(source)) or "*" in source
        elif copy.stage < len(earlier):
            builder = earlier[copy.stage]
            image.builders |= builder.builders | {copy.stage: builder}
            source = builder.find(absolute("/", copy.source)) or ""
            is_file = looks_like_file(source)
        else:
            continue
        if builder and posixpath.basename(source) == "node_modules":
            packages.append((source, copy.target))
        if not source or source.startswith("..") or _INSTALLED.search(source):
            continue
        into = is_file and (copy.into_folder or "*" in source)
        target = posixpath.join(copy.target, posixpath.basename(source)) if into else copy.target
        if _MANIFEST.search(source):
            # A manifest shows which folder of the checkout the image's folder stands for.
            homes.append((posixpath.dirname(target), posixpath.dirname(source) or ".", None))
        else:
            copies.append((target, source, builder))
    for target, source, builder in sorted(copies + homes, key=lambda each: each[0].count("/")):
        is_output = builder and builder.is_javascript and not (root / source).has("package.json")
        image.built += [source] if is_output else []
        if is_output and (place := image.find(target)):
            image.moves += [(source, place)] if place != source else []
        elif target != "/":
            image.places.setdefault(target, source)
    image.packages = [(source, place) for source, to in packages if (place := image.find(to))]
    return image
