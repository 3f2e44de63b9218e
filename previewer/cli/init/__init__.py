"""`previewer init`: a first previewer.toml, from what a repository's files give away.

The files are only read. None of the repository's code runs on this computer.

It writes plain commands, and a deploy detects nothing, so what runs is what the file says.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from posixpath import dirname

from previewer.cli.init import front_ends, procfile, seeds, settings, variables
from previewer.cli.init.app import App, Rank
from previewer.cli.init.containers.description import Description
from previewer.cli.init.draft import Draft
from previewer.cli.init.folder import Folder
from previewer.cli.init.stacks import STACKS, Stack
from previewer.common.errors import Invalid

MAX_APPS = 5
MAX_PACKAGES = 20
_IN_DOCKER = ("compose", "dockerfile")


def draft_for(path: Path, stack: str | None = None) -> Draft:
    root, draft = Folder.at(path), Draft()
    if stack is not None and stack not in STACKS:
        raise Invalid(f"There is no stack called {stack}.", f"Choose from {', '.join(STACKS)}.")
    apps = _apps(root, stack)
    if not apps:
        if stack:
            raise Invalid(f"{path} has no {stack} app that serves HTTP.", "Leave out --stack.")
        apps = [_unknown(root)]
    for app in apps:
        seeds.add(app)
        seeds.watch_fixtures(app)
        draft.add(app)
    settings.fill(draft, apps)
    return draft


def _apps(root: Folder, stack: str | None) -> list[App]:
    """Return the apps to run: on the machine itself, unless they cannot do without Docker."""
    stacks = {name: each for name, each in STACKS.items() if stack in (None, name)}
    if stack in _IN_DOCKER:
        return [app] if (app := stacks[stack or ""](root)) else []
    description = Description(root)
    native = {name: each for name, each in stacks.items() if name not in _IN_DOCKER}
    apps = _native_apps(root, native, description.folders)
    obstacles = description.obstacles(apps)
    # A Dockerfile alone would not bring the other servers of a Compose file.
    in_docker = _IN_DOCKER if not apps or len(description.services) == 1 else ("compose",)
    if not stack and (obstacles or not apps):
        for app in (stacks[name](root) for name in in_docker):
            # A Compose file that builds nothing would not show the commit.
            if app and app.rank == Rank.CONTAINER:
                app.why_docker = next(iter(obstacles), "no app is of a stack that `init` knows")
                return [app]
    if not apps:
        return [app] if (app := _best(root, stacks)) else []
    description.apply(apps)
    apps[0].gaps += [f"Provide what is missing: {each}." for each in obstacles]
    return front_ends.join(apps, _packages(root, apps))[:MAX_APPS]


def _native_apps(root: Folder, stacks: Mapping[str, Stack], built: list[Folder]) -> list[App]:
    """Return the app at the top and those that go with it, or else the apps of a monorepo."""
    top = _best(root, stacks)
    top = top if top and top.rank == Rank.NATIVE else None
    apps, named = {".": top} if top else {}, [each.name for each in built]
    for folder in (*([] if top and not top.front_end else root.children()), *built):
        app = None if folder.name in (".", *apps) else _best(folder, stacks)
        if not app or app.rank != Rank.NATIVE:
            continue
        if not top or folder.name in named or front_ends.is_back_end(app, top):
            apps[folder.name] = app
    return sorted(apps.values(), key=lambda each: not each.front_end)[:MAX_APPS]


def _packages(root: Folder, apps: list[App]) -> list[App]:
    """Return the JavaScript packages that are not among the apps, and may be their front ends."""
    files = root.find("*/package.json", "*/*/package.json")[:MAX_PACKAGES]
    names = {dirname(each) for each in files} - {each.folder.name for each in apps}
    found = []
    for name in sorted(names):
        # A file that cannot be read may be a template, and no package.
        with suppress(Invalid):
            found.append(STACKS["javascript"](root / name))
    return [each for each in found if each]


def _best(folder: Folder, stacks: Mapping[str, Stack]) -> App | None:
    found = [app for inspect in stacks.values() if (app := inspect(folder))]
    native = [each for each in found if not each.in_container]
    if procfile.commands(folder):
        # A Procfile can serve with a language whose framework is unknown.
        main = next((each for each in native if each.processes), None)
        if main is None or main.rank != Rank.NATIVE:
            main = native[0] if native else _unknown(folder)
            found.append(main)
        procfile.apply(main)
    best = min((each for each in found if each.processes), key=lambda a: a.rank, default=None)
    if best and not (best.in_container or best.run_script):
        assets = STACKS["javascript"](folder)
        if assets and (assets.builds_assets or _serves_node_modules(folder)):
            best.build_after(assets)
    return best


def _serves_node_modules(folder: Folder) -> bool:
    settings = (each for each in variables.sources(folder) if "settings" in each)
    return any(re.search("node_modules|NpmFinder", folder.search(each)) for each in settings)


def _unknown(folder: Folder) -> App:
    app = App(folder, "", rank=Rank.LAST_RESORT)
    app.gaps.append("Add the packages and steps that build the app.")
    if "web" not in procfile.commands(folder):
        app.gaps.append("Give processes.web the command that serves HTTP on $PORT.")
    app.serve("echo 'Fill in processes.web.run in previewer.toml'; exit 1")
    return app
