"""The steps that install, build and migrate."""

import math
import re

from previewer.cli.init.app import App, Entry
from previewer.cli.init.containers import dockerfile
from previewer.cli.init.stacks.javascript.managers import ACTIVATE, Manager
from previewer.cli.init.stacks.javascript.package import Package

# Tools for tests and desktop builds, each with the variable that stops its download.
_NO_DOWNLOAD = {
    "cypress": {"CYPRESS_INSTALL_BINARY": "0"},
    "puppeteer": {"PUPPETEER_SKIP_DOWNLOAD": "1"},
    r"playwright(-\w+)?|@playwright/[\w-]+": {"PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD": "1"},
    "chromedriver": {"CHROMEDRIVER_SKIP_DOWNLOAD": "true"},
    "geckodriver": {"GECKODRIVER_SKIP_DOWNLOAD": "true"},
    "electron": {"ELECTRON_SKIP_BINARY_DOWNLOAD": "1"},
    "mongodb-memory-server": {"MONGOMS_DISABLE_POSTINSTALL": "1"},
}
_HEAP = re.compile(r"max.old.space.size=(\d{3,5})\b")
_BUILDS = ("build", "production", "generate", "build:prod", "build:production", "prod")
_ASSETS = re.compile(r"(build|compile)[:_-]?(s?css|sass|styles?|js|assets)|s?css|sass|styles")
_STARTS = re.compile(r"\b(node|nodemon|pm2|forever|start)\b(?!.*(build|webpack))[^&]*$")
_BUNDLER = re.compile(
    r"(?m)(?:^RUN|&&) +npx (@tailwindcss/cli|tailwindcss|webpack|rollup|sass|gulp|vite(?= build))"
    r"((?: +[\w.-][\w./:=-]*)*) *(?:$|&&|\\$)"
)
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
    env |= _without_downloads(root, manager)
    # Where its binary cannot be downloaded, SQLite is compiled, which with -O3 takes minutes.
    manifests = root.folder.find("**/package.json" if root.members else "package.json")
    if any('sqlite3"' in root.folder.search(each) for each in manifests):
        env["CFLAGS"] = "-O0"
    app.install(manager.install, *watched, at=root.folder, env=dict(sorted(env.items())) or None)


def _without_downloads(root: Package, manager: Manager) -> dict[str, str]:
    """Return the variables that stop the downloads which the app itself does not need."""
    packages = [root, *root.member_packages]
    needed = [name for each in packages for name in each.data["dependencies"].table]
    locked = re.findall(r'node_modules/([\w@/-]+)": \{', root.folder.search(manager.lock or ""))
    names = {*locked, *(name for each in packages for name in each.dependencies)}
    in_image, env = dockerfile.text_of(root.folder), dict[str, str]()
    for pattern, variables in _NO_DOWNLOAD.items():
        tool = re.compile(pattern).fullmatch
        is_skipped = any(each in in_image for each in variables)
        if any(map(tool, names)) and (is_skipped or not any(map(tool, needed))):
            env |= variables
    return env


def add_steps(app: App, package: Package, manager: Manager) -> None:
    root, owner = package.workspace, package.schema_owner
    migration = _migration(owner, manager) or _migration_at_start(package)
    if owner.uses("prisma"):
        app.steps.append(Entry.at(owner.folder, "generate", manager.exec("prisma generate"), None))
    # A build may read the database, unless the migrations are among what it compiles.
    early = owner.uses("prisma", "drizzle-kit") or package.uses("next")
    if migration and early:
        app.migrate(migration, at=owner.folder)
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
    if step := next((each for each in app.steps if each.name == "build"), None):
        # The build's own script keeps its heap, but a Dockerfile's variable has to be passed on.
        heap = _HEAP.search(package.script("build"))
        files = dockerfile.text_of(*package.folder.and_parents())
        if not heap and (heap := _HEAP.search(files)) and int(heap[1]) >= 2048:
            step.keys["env"] = {"NODE_OPTIONS": f"--max-old-space-size={heap[1]}"}
        is_large = len(root.folder.search(manager.lock or "")) > LARGE_LOCK
        usual = 4 if is_large or package.uses("next", "nuxt", "gatsby", "@angular/cli") else 2
        app.memory = min(8, max(usual, math.ceil(int(heap[1]) / 1024) + 1 if heap else 0))


def _migration_at_start(package: Package) -> str | None:
    """Return the migration that the `start` script begins with, or that `prestart` runs."""
    start = " && ".join(filter(None, map(package.script, ("prestart", "start"))))
    first, is_followed, _ = start.partition("&&")
    if is_followed and re.search("migrat(?!e dev)", first):
        return f"{ACTIVATE}{first.strip()}"
    return None


def _build(package: Package, manager: Manager) -> str | None:
    """Return the command that builds the package, with the bundlers that its Dockerfile calls."""
    called = _BUNDLER.findall(dockerfile.text_of(package.folder))
    more = [f"npx {tool}{rest}" for tool, rest in called if package.uses(tool)]
    return " && ".join(dict.fromkeys(filter(None, [_own_build(package, manager), *more]))) or None


def _own_build(package: Package, manager: Manager) -> str | None:
    """Return the package's build script, or else gulp's or Grunt's task."""
    for script in filter(package.script, _BUILDS):
        # A script called `prod` as often starts the server.
        if not (script.startswith("prod") and _STARTS.search(package.script(script))):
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
