"""JavaScript: npm, pnpm, Yarn and Bun with their workspaces, and the usual frameworks."""

import fnmatch
import math
import posixpath
import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from previewer.guest import IMAGE_NODE
from previewer.scaffold import versions
from previewer.scaffold.app import GUESSED_PORT, App, Database, Entry, Rank
from previewer.scaffold.folder import Document, Folder
from previewer.scaffold.settings import RANDOM

_SERIES = (IMAGE_NODE, "22", "24", "18", "16", "14", "26", "25", "23", "21")
_CODENAMES = {"fermium": "14", "gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22"}
_NEWEST_LTS = "24"
# From this major version on, a dependency needs that Node.js; no lock file may be there to say so.
_NEEDS_NEWER = {"astro": (6, ">=22"), "nuxt": (4, ">=22"), "better-sqlite3": (13, ">=22")}
# Before this major version, a bundler hashes with what Node.js 17 took away.
_NEEDS_OLDER = {"webpack": 5, "react-scripts": 5, "@vue/cli-service": 5, "nuxt": 3, "next": 11}
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_GLOBAL = "npm i --global --prefix ~/.local"
# Browsers for tests, which installing would download.
_NO_BROWSER = {
    "cypress": {"CYPRESS_INSTALL_BINARY": "0"},
    "puppeteer": {"PUPPETEER_SKIP_DOWNLOAD": "1"},
}
_DRIVERS: dict[Database, tuple[str, ...]] = {
    "sqlite": ("sqlite3", "better-sqlite3", "@libsql/client"),
    "postgres": ("pg", "postgres", "pg-promise"),
    "mariadb": ("mysql2", "mysql", "mariadb"),
}
# Where each puts a built site, and whether every path of that is one page.
_SITES = {
    "@11ty/eleventy": ("_site", False),
    "@docusaurus/core": ("build", False),
    "gatsby": ("public", False),
    "hexo": ("public", False),
    "vitepress": (".vitepress/dist", False),
    "react-scripts": ("build", True),
    "@vue/cli-service": ("dist", True),
    "@angular/cli": ("dist", True),
    "parcel": ("dist", True),
    "webpack-dev-server": ("dist", True),
}
_DEVELOPMENT = re.compile(
    r"\b(vite|parcel|webpack-dev-server|webpack serve|ng serve|react-scripts|craco|vue-cli-service"
    r"|gatsby|docusaurus|eleventy|hexo|vitepress|(next|astro|nux[ti]) dev|run[ :]dev|hugo)\b(?!-)"
)
_DELEGATES = re.compile(
    r"turbo|lerna|\bnx\b|concurrently|--filter|workspace|--prefix|\bcd | -[rw]\b"
)


@dataclass(frozen=True)
class _Package:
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
    def workspace(self) -> "_Package":
        """The package at which it is installed, which may be itself."""
        for parent in map(_Package, list(self.folder.and_parents())[1:]):
            path = posixpath.relpath(self.folder.name, parent.folder.name)
            if any(fnmatch.fnmatchcase(path, each) for each in parent.members):
                return parent
        return self


@dataclass(frozen=True)
class _Manager:
    name: str
    # As npm takes it. None is the npm that comes with Node.js.
    version: str | None
    lock: str | None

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
            return f"{npm} {'ci' if self.lock else 'install'} --no-audit"
        package = "@yarnpkg/cli-dist" if self.is_modern_yarn else self.name
        frozen = " --immutable" if self.is_modern_yarn else " --frozen-lockfile"
        get = f"{_GLOBAL} {shlex.quote(f'{package}@{self.version}')}"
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


def inspect(folder: Folder) -> App | None:
    if not folder.has("package.json"):
        return None
    package = _Package(folder)
    manager = _manager(package.workspace)
    app = App(folder, "Node.js", activate="export PATH=$PWD/node_modules/.bin:$PATH; ")
    _add_version(app, package, manager)
    _add_install(app, package.workspace, manager)
    _add_steps(app, package, manager)
    app.databases = _databases(package)
    app.services += ["redis"] if package.uses("redis", "ioredis", "bull", "bullmq") else []
    if package.uses("next-auth", "@auth/core", "@auth/sveltekit"):
        app.env |= {"AUTH_SECRET": RANDOM, "AUTH_TRUST_HOST": "true"}
        app.env |= {"NEXTAUTH_SECRET": RANDOM, "NEXTAUTH_URL": "${PREVIEW_URL}"}
    if package.uses("mongoose", "mongodb"):
        app.gaps.append('Start MongoDB: add "mongodb" to machine.tools, and a process for mongod.')
    if not (_add_framework(app, package, manager) or _add_server(app, package, manager)):
        _add_site(app, package, manager)
    if package.members and app.kind == "Node.js" and _DELEGATES.search(package.script("start")):
        app.rank = Rank.LAST_RESORT
    return app


def _manager(root: _Package) -> _Manager:
    folder, wanted = root.folder, root.data["devEngines"]["packageManager"]
    stated = root.data["packageManager"].text or f"{wanted['name'].text}@{wanted['version'].text}"
    name, _, version = stated.lower().partition("+")[0].partition("@")
    if name not in _LOCKS.values():
        by_engine = (each for each in ("pnpm", "bun") if root.data["engines"][each])
        unlocked = "pnpm" if folder.has("pnpm-workspace.yaml") else next(by_engine, "npm")
        name, version = _LOCKS.get(folder.has(*_LOCKS) or "", unlocked), ""
    lock = folder.has(*(file for file, owner in _LOCKS.items() if owner == name))
    if version or name == "npm":
        return _Manager(name, version or None, lock)
    text = folder.search(lock or "")
    if name == "pnpm":
        # The same format serves 9 and later, which run no dependency's build unless it is listed.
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
    return _Manager(name, pin or (usual if fits or not range_ else range_), lock)


def _add_version(app: App, package: _Package, manager: _Manager) -> None:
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


def _pinned_node(package: _Package) -> str | None:
    folder = package.folder
    pin = (
        versions.pinned(folder, (".nvmrc", ".node-version"), ("node", "nodejs"))
        or package.workspace.data["volta"]["node"].text
        or folder.toml("netlify.toml")["build"]["environment"]["NODE_VERSION"].text
    )
    if not pin:
        return None
    return versions.number(pin, 1) or _CODENAMES.get(pin.removeprefix("lts/"), _NEWEST_LTS)


def _best_for_dependencies(series: list[str], package: _Package, manager: _Manager) -> str:
    lock = package.workspace.folder.search(manager.lock or "")
    found = re.findall(r""""node": "([^"]+)"|engines: \{node: '?([^,'}]+)""", lock)
    ranges = {"".join(each) for each in found}
    ranges |= {
        range_
        for name, (first, range_) in _NEEDS_NEWER.items()
        if (package.major(name) or 0) >= first
    }
    if any((package.major(name) or first) < first for name, first in _NEEDS_OLDER.items()):
        series = versions.allowed(series, "<17") or series
    return min(series, key=lambda each: sum(not versions.allowed([each], text) for text in ranges))


def _add_install(app: App, root: _Package, manager: _Manager) -> None:
    others = (manager.lock or "", ".npmrc", ".yarnrc.yml", "pnpm-workspace.yaml")
    watched = [
        "**/package.json" if root.members else "package.json",
        *filter(root.folder.has, others),
    ]
    watched += ["patches/"] if root.folder.find("patches/*") else []
    # Without a terminal, pnpm would refuse to replace node_modules.
    env = {"CI": "true"} if manager.name == "pnpm" else {}
    for name in _NO_BROWSER.keys() & root.data["devDependencies"].table.keys():
        env |= _NO_BROWSER[name]
    app.install(manager.install, *watched, at=root.folder, env=dict(sorted(env.items())) or None)


def _add_steps(app: App, package: _Package, manager: _Manager) -> None:
    root, migration = package.workspace, _migration(package, manager)
    if package.uses("prisma"):
        app.step("generate", manager.exec("prisma generate"))
    # A build may read the database, unless the migrations are among what it compiles.
    early = package.uses("prisma", "drizzle-kit", "next")
    if migration and early:
        app.migrate(migration)
    if root is not package and (build := _workspace_build(root, manager)):
        app.steps.append(Entry.at(root.folder, "build", build, None))
    elif script := next(filter(package.script, ("build", "production", "generate")), None):
        app.step("build", manager.run(script))
        app.builds_assets = True
    if migration and not early:
        app.migrate(migration)
    if any(each.name == "build" for each in app.steps):
        heap = re.search(r"max.old.space.size=(\d{1,5})\b", package.script("build"))
        usual = 4 if package.uses("next", "nuxt", "gatsby", "@angular/cli") else 2
        app.memory = min(8, max(usual, math.ceil(int(heap[1]) / 1024) + 1 if heap else 0))


def _workspace_build(root: _Package, manager: _Manager) -> str | None:
    """Of all its members, as an app's build may need those that it depends on."""
    if root.script("build"):
        return manager.run("build")
    if not any(_Package(each).script("build") for each in root.folder.children()):
        return None
    return {
        "npm": "npm run build --workspaces --if-present",
        "pnpm": "pnpm --recursive run build",
        "bun": "bun run --filter '*' build",
        "yarn": "yarn workspaces foreach --all --topological-dev run build"
        if manager.is_modern_yarn
        else "npm run build --workspaces --if-present",
    }[manager.name]


def _migration(package: _Package, manager: _Manager) -> str | None:
    folder = package.folder
    for name in ("db:deploy", "migrate:deploy", "db:migrate", "migrate", "migration:run"):
        # Prisma's `migrate dev` asks questions, and may empty the database.
        if package.script(name) and "migrate dev" not in package.script(name):
            return manager.run(name)
    if package.uses("prisma"):
        has_history = folder.find("**/migrations/*/migration.sql")
        return manager.exec("prisma migrate deploy" if has_history else "prisma db push")
    if package.uses("drizzle-kit"):
        has_history = folder.find("**/meta/_journal.json")
        return manager.exec("drizzle-kit migrate" if has_history else "drizzle-kit push")
    tools = {"knex": "knex migrate:latest", "sequelize-cli": "sequelize-cli db:migrate"}
    return manager.exec(tools[tool]) if (tool := package.uses(*tools)) else None


def _databases(package: _Package) -> list[Database]:
    schema = package.folder.read(*package.folder.find("**/schema.prisma")) + package.config(
        "drizzle"
    )
    named: dict[str, Database] = {"sqlite": "sqlite", "postgresql": "postgres", "mysql": "mariadb"}
    stated = re.findall(rf"""(?:provider *=|dialect:) *["']({"|".join(named)})""", schema)
    by_driver = [key for key, names in _DRIVERS.items() if package.uses(*names)]
    return [named[each] for each in stated] + by_driver


def _add_framework(app: App, package: _Package, manager: _Manager) -> bool:
    """Those that render on the server, unless they are set to build a static site."""
    start = package.script("start")
    own = manager.run("start") if start and not _DEVELOPMENT.search(start) else None
    port = _port(start, 3000)
    if package.uses("next"):
        app.kind = "Next.js"
        if re.search(r"""output:\s*["']export""", package.config("next")):
            _serve_files(app, "out")
        else:
            app.serve(own or manager.exec("next start --port $PORT"), port)
    elif package.uses("nuxt"):
        app.kind = "Nuxt"
        if "generate" in package.script("build") or not package.script("build"):
            _serve_files(app, ".output/public")
        else:
            app.serve(own or manager.node(".output/server/index.mjs"), port)
    elif package.uses("@sveltejs/kit"):
        app.kind = "SvelteKit"
        if "adapter-node" in package.config("svelte"):
            app.serve(f"ORIGIN=$PREVIEW_URL {own or manager.node('build')}", port)
        else:
            app.serve(
                manager.exec("vite preview --port $PORT --strictPort"), 4173, host="localhost"
            )
    elif package.uses("astro"):
        app.kind = "Astro"
        if package.uses("@astrojs/node"):
            app.serve(own or manager.node("dist/server/entry.mjs"), _port(start, 4321))
        elif "adapter" in package.config("astro"):
            # Such a build runs only at its own hosting company.
            app.serve(manager.exec("astro dev --port $PORT"), 4321, host="localhost")
        else:
            app.serve(manager.exec("astro preview --port $PORT"), 4321, host="localhost")
    elif tool := package.uses("@react-router/dev", "@remix-run/dev"):
        app.kind, server = (
            ("Remix", "remix") if "remix" in tool else ("React Router", "react-router")
        )
        if re.search(r"ssr:\s*false", package.config("react-router") + package.config("vite")):
            _serve_files(app, "build/client", one_page=True)
        else:
            app.serve(own or manager.exec(f"{server}-serve build/server/index.js"), port)
    app.front_end = bool(app.processes)
    return app.front_end


def _add_server(app: App, package: _Package, manager: _Manager) -> bool:
    script = next(filter(package.script, ("start:prod", "start")), "")
    server = package.uses(
        "express", "fastify", "koa", "hono", "@hapi/hapi", "@nestjs/core", "elysia"
    )
    files = [
        f"{at}{name}.{end}"
        for at in ("", "src/")
        for name in ("server", "app", "index")
        for end in ("js", "mjs", "ts")
    ]
    main = package.folder.has(package.data["main"].text, *files) or ""
    source = package.folder.search(main)
    if script and not (
        _DEVELOPMENT.search(package.script(script)) and package.uses("vite", *_SITES)
    ):
        run = manager.run(script)
    elif server or re.search(r"\.listen\(|Bun\.serve", source):
        if manager.name == "bun" and main:
            run = f"bun run {shlex.quote(main)}"
        elif main.endswith("js"):
            run = manager.node(main)
        elif package.script("dev"):
            run = manager.run("dev")
        else:
            return False
    else:
        return False
    app.kind = "Express" if server == "express" else app.kind
    fixed = (
        None
        if "env.PORT" in source
        else re.search(r"(?:listen\(|port *[=:]) *(\d{4})\b", source, re.IGNORECASE)
    )
    port = _port(package.script(script), int(fixed[1]) if fixed else 3000)
    app.serve(run, port, GUESSED_PORT)
    return True


def _add_site(app: App, package: _Package, manager: _Manager) -> None:
    folder, is_built = package.folder, any(each.name == "build" for each in app.steps)
    published = (
        folder.toml("netlify.toml")["build"]["publish"].text
        or folder.json("vercel.json")["outputDirectory"].text
    )
    is_library = not folder.find("index.html", "*/index.html") and (
        package.data["exports"] or package.data["main"]
    )
    if (tool := package.uses(*_SITES)) and is_built and not (is_library and package.uses("vite")):
        output, one_page = _SITES[tool]
        if project := next(iter(folder.json("angular.json")["projects"].table.items()), None):
            build = project[1]["architect"]["build"]
            output = build["options"]["outputPath"].text or f"dist/{project[0]}"
            output += "/browser" if build["builder"].text.endswith(":application") else ""
        elif tool == "vitepress" and (
            inside := re.search(r"build +(\w\S*)", package.script("build"))
        ):
            output = f"{inside[1]}/{output}"
        app.kind = "a static site"
        _serve_files(app, published or output, one_page=one_page)
    elif package.uses("vite") and not is_library:
        app.kind, command = "Vite", "vite preview" if is_built else "vite"
        app.serve(manager.exec(f"{command} --port $PORT --strictPort"), 4173, host="localhost")
    elif published and is_built:
        app.kind = "a static site"
        _serve_files(app, published)
    app.front_end = bool(app.processes)


def _serve_files(app: App, output: str, *, one_page: bool = False) -> None:
    app.installs.append(Entry("server", {"run": f"{_GLOBAL} serve@14", "watch": []}))
    options = f"--listen $PORT{' --single' if one_page else ''}"
    app.serve(f"NO_UPDATE_CHECK=1 serve {options} {shlex.quote(posixpath.join('.', output))}", 3000)


def _port(script: str, default: int) -> int:
    found = re.search(r"(?:--port|--listen| -[pl]|\bPORT)[ =](\d{4})\b", script)
    return int(found[1]) if found else default
