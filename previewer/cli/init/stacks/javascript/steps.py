"""The steps that install, build and migrate."""

import math
import re

from previewer.cli.init.app import App, Entry
from previewer.cli.init.stacks.javascript.managers import Manager
from previewer.cli.init.stacks.javascript.package import Package

# Browsers for tests, which installing would download.
_NO_BROWSER = {
    "cypress": {"CYPRESS_INSTALL_BINARY": "0"},
    "puppeteer": {"PUPPETEER_SKIP_DOWNLOAD": "1"},
}
_BUILDS = ("build", "production", "generate", "build:prod", "build:production", "prod")
_ASSETS = re.compile(r"(build|compile)[:_-]?(s?css|sass|styles?|js|assets)|s?css|sass|styles")
_SETUPS = ("db:init", "db:setup", "init-db", "init:db")
# With a lock file as long as this, a build usually outgrows the heap that 2 GiB give Node.js.
LARGE_LOCK = 300_000


def add_install(app: App, root: Package, manager: Manager) -> None:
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
    # Where its binary cannot be downloaded, SQLite is compiled, which with -O3 takes minutes.
    manifests = root.folder.find("**/package.json" if root.members else "package.json")
    if any('sqlite3"' in root.folder.search(each) for each in manifests):
        env["CFLAGS"] = "-O0"
    app.install(manager.install, *watched, at=root.folder, env=dict(sorted(env.items())) or None)


def add_steps(app: App, package: Package, manager: Manager) -> None:
    root, migration = package.workspace, _migration(package, manager)
    if package.uses("prisma"):
        app.step("generate", manager.exec("prisma generate"))
    # A build may read the database, unless the migrations are among what it compiles.
    early = package.uses("prisma", "drizzle-kit", "next")
    if migration and early:
        app.migrate(migration)
    if root is not package and (build := _workspace_build(root, manager)):
        app.steps.append(Entry.at(root.folder, "build", build, None))
        app.builds_assets = bool(package.script("build"))
    elif build := _build(package, manager):
        app.step("build", build)
        app.builds_assets = True
    if migration and not early:
        app.migrate(migration)
    elif not migration and (setup := next(filter(package.script, _SETUPS), None)):
        app.step("seed", manager.run(setup), "It runs once, on a new database.")
    if any(each.name == "build" for each in app.steps):
        heap = re.search(r"max.old.space.size=(\d{1,5})\b", package.script("build"))
        is_large = len(root.folder.search(manager.lock or "")) > LARGE_LOCK
        usual = 4 if is_large or package.uses("next", "nuxt", "gatsby", "@angular/cli") else 2
        app.memory = min(8, max(usual, math.ceil(int(heap[1]) / 1024) + 1 if heap else 0))


def _build(package: Package, manager: Manager) -> str | None:
    """Return the command that builds the package: its script, or else gulp's or Grunt's task."""
    if script := next(filter(package.script, _BUILDS), None):
        return manager.run(script)
    scripts = filter(_ASSETS.fullmatch, package.data["scripts"].table)
    if once := [each for each in scripts if not re.search(r"watch| -w\b", package.script(each))]:
        return " && ".join(map(manager.run, once))
    for tool in filter(package.uses, ("gulp", "grunt")):
        if files := package.folder.find(f"{tool}file.*", f"{tool.title()}file.*"):
            defined = r"""(?:[tT]ask\(\s*["']|exports\.|export (?:const|function) )([\w:-]+)"""
            tasks = re.findall(defined, package.folder.search(files[0]))
            # The default task often watches, and would never end.
            chosen = [each for each in tasks if each in _BUILDS][:1] or [
                each for each in tasks if _ASSETS.fullmatch(each) or each in ("less", "scripts")
            ]
            if chosen or "watch" not in package.folder.search(files[0]):
                return manager.exec(" ".join([tool, *dict.fromkeys(chosen)]))
    return None


def _workspace_build(root: Package, manager: Manager) -> str | None:
    """Return the command that builds all members, since an app's build may need the others."""
    if root.script("build"):
        return manager.run("build")
    if not any(Package(each).script("build") for each in root.folder.children()):
        return None
    return {
        "npm": "npm run build --workspaces --if-present",
        "pnpm": "pnpm --recursive run build",
        "bun": "bun run --filter '*' build",
        "yarn": "yarn workspaces foreach --all --topological-dev run build"
        if manager.is_modern_yarn
        else "npm run build --workspaces --if-present",
    }[manager.name]


def _migration(package: Package, manager: Manager) -> str | None:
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
    # Without the tool's own file, the app runs its migrations itself.
    if not folder.find("knexfile.*"):
        del tools["knex"]
    return manager.exec(tools[tool]) if (tool := package.uses(*tools)) else None
