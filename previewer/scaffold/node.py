"""Node.js projects: Next.js, Vite, and anything with a start script, such as Express."""

from pydantic import BaseModel, ValidationError

from previewer.errors import Invalid
from previewer.scaffold.draft import Draft, Folder

IMAGE_VERSION = "20"
_INSTALLS = {
    "pnpm-lock.yaml": "npx --yes pnpm install --frozen-lockfile",
    "yarn.lock": "npx --yes corepack yarn install",
    "package-lock.json": "npm ci --no-audit",
    "package.json": "npm install --no-audit",
}
_DRIVERS = {"pg": "postgres", "mysql2": "mariadb", "redis": "redis", "ioredis": "redis"}
_MIGRATIONS = {"prisma": "npx prisma migrate deploy", "knex": "npx knex migrate:latest"}


class _Package(BaseModel):
    scripts: dict[str, str] = {}
    dependencies: dict[str, str] = {}
    devDependencies: dict[str, str] = {}

    def uses(self, name: str) -> bool:
        return name in self.dependencies or name in self.devDependencies


def is_front_end(folder: Folder) -> bool:
    return any(map(_package(folder).uses, ("next", "vite")))


def add_install(draft: Draft, folder: Folder) -> bool:
    if not (folder.has("package.json") and (lock := folder.has(*_INSTALLS))):
        return False
    package = _package(folder)
    version = (folder.version(".nvmrc", ".node-version") or IMAGE_VERSION).partition(".")[0]
    if version != IMAGE_VERSION:
        draft.machine["node"] = version
    watched = folder.watch(*dict.fromkeys(("package.json", lock)))
    draft.step(folder, "install", _INSTALLS[lock], watch=watched)
    if "build" in package.scripts:
        draft.step(folder, "build", "npm run build")
    for driver, service in _DRIVERS.items():
        if package.uses(driver):
            draft.need(service)
    return True


def add_server(draft: Draft, folder: Folder) -> None:
    package = _package(folder)
    for tool, command in _MIGRATIONS.items():
        if package.uses(tool):
            draft.step(folder, "migrate", command)
    if package.uses("next"):
        draft.found.append("Next.js")
        draft.machine["memory"] = "2GiB"
        draft.serve(folder, "npx next start --port $PORT", 3000)
    elif package.uses("vite") and not package.uses("express"):
        draft.found.append("Vite")
        command = "vite preview" if "build" in package.scripts else "vite"
        draft.serve(folder, f"npx {command} --port $PORT --strictPort", 4173, checks_host=True)
    elif (main := folder.has("server.js", "app.js", "index.js")) or "start" in package.scripts:
        draft.found.append("Express" if package.uses("express") else "Node.js")
        draft.gaps.append("Change the port, unless the app listens on $PORT or on that one.")
        draft.serve(folder, "npm start" if "start" in package.scripts else f"node {main}", 3000)


def _package(folder: Folder) -> _Package:
    try:
        return _Package.model_validate_json(folder.read("package.json") or "{}")
    except ValidationError as error:
        fault = error.errors()[0]["msg"]
        raise Invalid(f"{folder.name}/package.json: {fault}.", "Mend it first.") from None
