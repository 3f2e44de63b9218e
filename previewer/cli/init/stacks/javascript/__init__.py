"""JavaScript: npm, pnpm, Yarn and Bun with their workspaces, and the usual frameworks.

It serves Next.js, Nuxt, SvelteKit, Astro, React Router, Remix, Vite or a `start` script, and the
built sites of Eleventy, Docusaurus, Gatsby, Hexo, VitePress, Angular, Vue CLI, Parcel and Create
React App. The version comes from `.nvmrc`, `.node-version`, Volta, the Dockerfile or `engines`.
"""

import re

from previewer.cli.init import variables
from previewer.cli.init.app import App, Database, Rank
from previewer.cli.init.folder import Document, Folder
from previewer.cli.init.settings import RANDOM
from previewer.cli.init.stacks.javascript.managers import ACTIVATE, manager_of
from previewer.cli.init.stacks.javascript.node_version import add_version
from previewer.cli.init.stacks.javascript.package import Package
from previewer.cli.init.stacks.javascript.servers import (
    SERVERS,
    add_framework,
    add_server,
    add_site,
)
from previewer.cli.init.stacks.javascript.steps import add_install, add_steps

_DRIVERS: dict[Database, tuple[str, ...]] = {
    "sqlite": ("sqlite3", "better-sqlite3", "@libsql/client"),
    "postgres": ("pg", "postgres", "pg-promise", "sails-postgresql", "@mikro-orm/postgresql"),
    "mariadb": ("mysql2", "mysql", "mariadb", "sails-mysql", "@mikro-orm/mysql"),
}
_LISTENS = re.compile(r"\.listen\(|createServer|\bserve\(|\bPORT\b")
_DELEGATES = re.compile(
    r"turbo|lerna|\bnx\b|concurrently|--filter|workspace|--prefix|\bcd | -[rw]\b"
)


def inspect(folder: Folder) -> App | None:
    if not folder.has("package.json"):
        return None
    package = Package(folder)
    manager = manager_of(package.workspace)
    app = App(folder, "Node.js", activate=ACTIVATE)
    app.run_script = manager.run("").strip()
    add_version(app, package, manager)
    add_install(app, package.workspace, manager)
    add_steps(app, package, manager)
    app.databases = _databases(package.schema_owner) or _databases(package)
    app.drivers = []
    app.services += ["redis"] if package.uses("redis", "ioredis", "bull", "bullmq") else []
    # These download a binary from outside the package mirror, and compile one where they cannot.
    if re.match(r"\D*0\.([12]\d|3[0-2])\.", package.dependencies.get("sharp", Document()).text):
        app.packages.append("libvips-dev")
    if package.uses("canvas"):
        app.packages += ["libcairo2-dev", "libpango1.0-dev"]
    if package.uses("next-auth", "@auth/core", "@auth/sveltekit"):
        app.env |= {"AUTH_SECRET": RANDOM, "AUTH_TRUST_HOST": "true"}
        app.env |= {"NEXTAUTH_SECRET": RANDOM, "NEXTAUTH_URL": "${PREVIEW_URL}"}
    if package.uses("mongoose") or (package.uses("mongodb") and not app.databases):
        app.gaps.append('Start MongoDB: add "mongodb" to machine.tools, and a process for mongod.')
    if not (add_framework(app, package, manager) or add_server(app, package, manager)):
        add_site(app, package, manager)
    if (app.kind == "Node.js" and _delegates(package)) or _is_no_web_app(app, package):
        app.rank = Rank.LAST_RESORT
    return app


def _is_no_web_app(app: App, package: Package) -> bool:
    """Whether a member of a workspace only looks like one: a library, a tool or a phone's app."""
    if package.workspace is package or not app.processes:
        return False
    if app.kind == "Next.js":
        return not (package.data["scripts"].table or package.config("next"))
    if app.kind != "Node.js" or package.uses(*SERVERS):
        return False
    texts = map(app.folder.search, variables.sources(app.folder))
    serves = re.search(r"\bserver?\b|PORT|--port", package.script("start"))
    is_native = package.uses("expo", "react-native", "electron")
    return bool(is_native) or not (serves or any(map(_LISTENS.search, texts)))


def _delegates(package: Package) -> bool:
    """Whether the start script only starts the packages in its folders."""
    start, inner = package.script("start"), package.folder.find("*/package.json")
    if not (package.members or (inner and not package.uses(*SERVERS))):
        return False
    folders = (each.removesuffix("package.json") for each in inner)
    return bool(_DELEGATES.search(start)) or any(each in start for each in folders)


def _databases(package: Package) -> list[Database]:
    schema = package.folder.read(*package.folder.find("**/schema.prisma")) + package.config(
        "drizzle"
    )
    named: dict[str, Database] = {"sqlite": "sqlite", "postgresql": "postgres", "mysql": "mariadb"}
    stated = re.findall(rf"""(?:provider *=|dialect:) *["']({"|".join(named)})""", schema)
    by_driver = [key for key, names in _DRIVERS.items() if package.uses(*names)]
    # A fork of a driver keeps its name, under a scope.
    if any(re.fullmatch(r"@(?!types/)[\w-]+/(better-)?sqlite3", n) for n in package.dependencies):
        by_driver.insert(0, "sqlite")
    return [named[each] for each in stated] + by_driver
