"""Go modules, with a main package at the top, in a folder there, or under `cmd`.

The version comes from `.go-version` or `go.mod`.
"""

import posixpath
import re
import shlex

from previewer.cli.init import versions
from previewer.cli.init.app import GUESSED_PORT, App, Database
from previewer.cli.init.folder import Folder

_DRIVERS: dict[Database, str] = {
    "sqlite": "sqlite",
    "postgres": "lib/pq|jackc/pgx|driver/postgres",
    "mariadb": "go-sql-driver/mysql|driver/mysql",
}
_OLDEST = "1.21"  # older modules build with it too


def inspect(folder: Folder) -> App | None:
    module = folder.read("go.mod")
    mains = [
        name
        for name in folder.find("*.go", "cmd/*/*.go", "cmd/*.go", "*/main.go")
        if module and re.search(r"(?m)^func main\(", folder.search(name))
    ]
    if not mains:
        return None
    main = min(mains, key=lambda name: not re.search("^[^/]+$|serve|web|api|http", name))
    app = App(folder, "Go", memory=2, activate="export PATH=$PWD/bin:$PATH; ")
    stated = dict(re.findall(r"(?m)^\s*(module|go|toolchain)\s+(\S+)", module))
    pin = versions.pinned(folder, [".go-version"], ["go", "golang"])
    version = versions.number(pin or stated.get("toolchain") or stated.get("go", ""), 2)
    app.tools.append(
        f"go={next(iter(versions.allowed([version], f'>={_OLDEST}')), _OLDEST)}"
        if version
        else "go"
    )
    direct = re.sub(r"(?m)^.*// indirect.*", "", module)
    app.databases = [key for key, pattern in _DRIVERS.items() if re.search(pattern, direct)]
    app.services += ["redis"] if "redis" in direct else []

    # The program gets the name that `go install` would give it, which a Procfile may use.
    package = posixpath.dirname(main)
    name = posixpath.basename(package or re.sub(r"/v\d+$", "", stated.get("module", "app")))
    program = shlex.quote(f"bin/{name}")
    app.step("build", f"go build -o {program} {shlex.quote(f'./{package}')}")
    source = folder.search(main)
    fixed = None if '"PORT"' in source else re.search(r'"[\w.]*:(\d{4})"', source)
    app.serve(program, int(fixed[1]) if fixed else 8080, GUESSED_PORT)
    return app
