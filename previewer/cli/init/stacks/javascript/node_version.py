"""Which Node.js a project needs."""

import re

from previewer.cli.init import versions
from previewer.cli.init.app import App
from previewer.cli.init.stacks.javascript.managers import Manager
from previewer.cli.init.stacks.javascript.package import Package
from previewer.common.guest import IMAGE_NODE

_SERIES = (IMAGE_NODE, "22", "24", "18", "16", "14", "26", "25", "23", "21")
_CODENAMES = {"fermium": "14", "gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22"}
_NEWEST_LTS = "24"
# From this major version on, a dependency needs that Node.js; no lock file may be there to say so.
_NEEDS_NEWER = {"astro": (6, ">=22"), "nuxt": (4, ">=22"), "better-sqlite3": (13, ">=22")}
# Before this major version, a bundler hashes with what Node.js 17 took away.
_NEEDS_OLDER = {"webpack": 5, "react-scripts": 5, "@vue/cli-service": 5, "nuxt": 3, "next": 11}


def add_version(app: App, package: Package, manager: Manager) -> None:
    packages = (package, package.workspace)
    ranges = [each.data["engines"]["node"].text for each in packages]
    ranges += [each.data["devEngines"]["runtime"]["version"].text for each in packages]
    if manager.name == "pnpm" and manager.major > 10:
        ranges.append(">=22")
    series = versions.allowed(_SERIES, *ranges)
    version = _pinned_node(package)
    hint = versions.number(versions.in_dockerfile(package.folder, "node"), 1)
    if not version and hint and versions.allowed([hint], *ranges):
        version = hint
    if not version and series:
        version = _best_for_dependencies(series, package, manager)
    # If no series will do as a whole, the range asks for one release.
    version = version or versions.number(" ".join(ranges), 1)
    # The image may have an older release of its series than conda-forge.
    image_will_do = IMAGE_NODE in series or not series
    if version and not (f"{IMAGE_NODE}.".startswith(f"{version}.") and image_will_do):
        app.languages["node"] = version


def _pinned_node(package: Package) -> str | None:
    folder = package.folder
    pin = (
        versions.pinned(folder, (".nvmrc", ".node-version"), ("node", "nodejs"))
        or package.workspace.data["volta"]["node"].text
        or folder.toml("netlify.toml")["build"]["environment"]["NODE_VERSION"].text
    )
    if not pin:
        return None
    return versions.number(pin, 1) or _CODENAMES.get(pin.removeprefix("lts/"), _NEWEST_LTS)


def _best_for_dependencies(series: list[str], package: Package, manager: Manager) -> str:
    lock = package.workspace.folder.search(manager.lock or "")
    found = re.findall(r""""node": "([^"]+)"|engines: \{node: '?([^,'}]+)""", lock)
    ranges = {"".join(each) for each in found}
    ranges |= {
        range_
        for name, (first, range_) in _NEEDS_NEWER.items()
        if (package.major(name) or 0) >= first
    }
    if "openssl-legacy-provider" in package.script("build"):
        # The option brings those hashes back, and an older Node.js refuses it.
        ranges.add(">=17")
    elif any((package.major(name) or first) < first for name, first in _NEEDS_OLDER.items()):
        series = versions.allowed(series, "<17") or series
    return min(series, key=lambda each: sum(not versions.allowed([each], text) for text in ranges))
