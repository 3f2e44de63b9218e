"""Joining a front end to its back end, which either serves its build or answers below its URL."""

import posixpath
import re
from collections.abc import Sequence

from previewer.cli.init import proxies, variables
from previewer.cli.init.app import App, Entry
from previewer.cli.init.folder import Folder, contains
from previewer.cli.init.proxies import Proxy
from previewer.cli.init.settings import API_URL

_FRONT = re.compile(r"(^|[/_-])(front-?end|client|web|webapp|ui|spa|assets|static_src)$")
_BACK = re.compile(r"(^|[/_-])(back-?end|server|api)$")


def is_back_end(app: App, front: App) -> bool:
    """Whether an app in a folder is the API of the front end at the repository's top."""
    named = _BACK.search(app.folder.name)
    return not app.front_end and bool(named or proxies.of_dev_server(front.folder))


def join(apps: Sequence[App], packages: Sequence[App]) -> list[App]:
    """Return the apps to run. `packages` are JavaScript packages, which may belong to them."""
    servers = [each for each in apps if not each.front_end]
    found, main = list(apps), None
    for front in (*(each for each in apps if each.front_end), *packages) if servers else ():
        is_app = any(front is each for each in apps)
        for each in servers:
            front.build_as(each.image_builds)
        # A framework that renders on the server has no build for another to serve.
        is_static = front.builds_assets and (front.output or not front.processes)
        hosts = [each for each in servers if is_static and _serves(each, front)]
        hosts += [each for each in servers if _takes_site(each, front)]
        host = next(iter(hosts), None)
        proxy = _proxy(front, is_app) if front.front_end and not host else None
        if proxy:
            api = _connect(front, proxy, servers)
            # Paths belong to the main URL, so only one front end can have them.
            if main is None:
                main = front
                _add_paths(front, proxy, api)
        calls_api = front.front_end and any(
            map(API_URL.fullmatch, variables.declared(front.folder))
        )
        if not (host or is_app or proxy or calls_api) and _FRONT.search(front.folder.name):
            host = servers[0] if is_static else None
        if host:
            host.build_after(front)
            found = [each for each in found if each is not front]
            if host.run_script:
                # Such a server often leaves its front end to a dev server, but for this.
                host.run_in_production()
        elif not is_app and (proxy or (calls_api and _FRONT.search(front.folder.name))):
            found.append(front)
    # Front ends come first, since the first app gets the main URL.
    return sorted(found, key=lambda each: (each is not main, not each.front_end))


def _serves(server: App, front: App) -> bool:
    """Whether the back end's image or code takes the front end's build, or that is put into it."""
    home = front.folder.name
    if home == ".":
        return any(not contains(server.folder.name, each) for each in server.carries)
    output = (front.folder / (front.output or ".")).name
    if any(contains(home, each) for each in server.carries):
        return True
    if contains(server.folder.name, output) and not contains(home, output):
        return True
    path = rf"""\b{re.escape(posixpath.basename(home))}["'/, ]+(dist|build|out)\b"""
    return _mentions(server.folder, path, outside=home)


def _takes_site(server: App, front: App) -> bool:
    """Whether the back end's image takes plain files from a framework that could also serve."""
    scripts = [name for _, name in server.image_builds.get(front.folder.name, ())]
    if server.run_script and "generate" not in scripts:
        return False  # it may run the front end's own server
    outputs = {(front.folder / each).name for each in ("dist", "out", ".output/public")}
    return front.builds_assets and not outputs.isdisjoint(server.carries)


def _mentions(folder: Folder, pattern: str, outside: str) -> bool:
    files = (each for each in variables.sources(folder) if not each.endswith(".yml"))
    own = (each for each in files if not contains(outside, (folder / each).name))
    return any(re.search(pattern, folder.search(each)) for each in own if ".config." not in each)


def _proxy(front: App, is_app: bool) -> Proxy | None:
    own, nginx = proxies.of_dev_server(front.folder), proxies.of_nginx(front.folder.top)
    if own and own.needs_dev_server and nginx and front.kind != "Vite":
        return Proxy(nginx.prefixes, own.port)
    return own or (nginx if (is_app and front.output) or _FRONT.search(front.folder.name) else None)


def _connect(front: App, proxy: Proxy, servers: Sequence[App]) -> App:
    """Put the API on the port where the front end's proxy expects it, and return that API."""
    api = min(
        servers,
        key=lambda each: (
            each.processes[0].keys["port"] != proxy.port,
            not _BACK.search(each.folder.name),
        ),
    )
    server, own = api.processes[0], front.processes[0]
    server.keys["port"] = proxy.port or server.keys["port"]
    if own.keys["port"] == server.keys["port"]:
        own.keys["port"] = 4173
    if own.name == server.name or (api.folder.name == "." and server.name == "web"):
        api.processes[0] = Entry("api", server.keys, server.comment)
    if proxy.needs_dev_server and front.kind != "Vite":
        # `vite preview` has the dev server's proxy, but a plain file server has none.
        scripts = front.folder.json("package.json")["scripts"]
        script = next((each for each in ("start", "serve") if scripts[each]), "dev")
        own.keys.update(run=f"BROWSER=none {front.run_script} {script}", host_header="localhost")
    return api


def _add_paths(front: App, proxy: Proxy, api: App) -> None:
    """Serve the API under the front end's URL.

    Each path is a process, so a deploy is healthy only if the API answers there.
    """
    api.behind_front_end, app = True, front if proxy.needs_dev_server else api
    for prefix in proxy.prefixes:
        keys = {"path": prefix, "host_header": app.processes[0].keys.get("host_header")}
        comment = f"The front end expects {api.processes[0].name} under this path."
        app.routes.append(Entry(f"{prefix}-path", {k: v for k, v in keys.items() if v}, comment))
