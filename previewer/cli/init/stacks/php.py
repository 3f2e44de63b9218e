"""PHP, with Composer: Laravel, and any site with an index.php.

The version comes from `.php-version` or `composer.json`.
"""

import re

from previewer.cli.init import variables, versions
from previewer.cli.init.app import App, Database
from previewer.cli.init.folder import Folder

DEBIAN_VERSION = "8.4"
# All but Debian's version come from conda-forge, with fewer extensions.
_SERIES = (DEBIAN_VERSION, "8.5", "8.1", "8.0", "7.4")
_USUAL = ("mbstring", "xml", "curl", "zip", "sqlite3", "pgsql", "mysql")
_FURTHER = ("intl", "bcmath", "gd", "gmp", "imagick", "ldap", "redis", "soap", "bz2", "apcu")
_DRIVERS: dict[str, Database] = {
    "pdo_sqlite": "sqlite",
    "pdo_pgsql": "postgres",
    "pdo_mysql": "mariadb",
    "mysqli": "mariadb",
}


def inspect(folder: Folder) -> App | None:
    index = folder.has("public/index.php", "web/index.php", "index.php")
    if not (index or folder.has("artisan")):
        return None
    app, composer = App(folder, "PHP"), folder.json("composer.json")
    required = composer["require"].table
    extensions = [name.lower().removeprefix("ext-") for name in required]
    # In the lock file, an extension that is only suggested has a sentence in place of a range.
    extensions += re.findall(r'"ext-(\w+)": "[*^~>\d]', folder.read("composer.lock"))
    further = [each for each in _FURTHER if each in extensions]
    app.packages += [f"php-{each}" for each in ("cli", *_USUAL, *further)]
    app.databases = [database for name, database in _DRIVERS.items() if name in extensions]
    _add_version(
        app, versions.pinned(folder, [".php-version"], ["php"]), composer["require"]["php"].text
    )
    if composer:
        app.packages += ["composer", "unzip"]
        app.install("composer install --no-interaction --no-progress", "composer.*")
    if folder.has("artisan"):
        _add_laravel(app)
    elif index:
        if "doctrine/doctrine-migrations-bundle" in required:
            app.migrate("php bin/console doctrine:migrations:migrate -n --allow-no-migration")
        root = index.rpartition("/")[0] or "."
        app.serve(f"PHP_CLI_SERVER_WORKERS=4 php -S 127.0.0.1:$PORT -t {root}")
    return app


def _add_version(app: App, pin: str, range_: str) -> None:
    # Composer's ~8.2 allows 8.3, as npm's ^8.2 does.
    series = versions.allowed(_SERIES, re.sub(r"~(\d+\.\d+)(?![.\d])", r"^\1", range_))
    version = pinned if (pinned := versions.number(pin, 2)) in series else next(iter(series), None)
    if version is None:
        app.gaps.append(f"Provide PHP {range_}. Debian has {DEBIAN_VERSION}, so use a container.")
    elif version != DEBIAN_VERSION:
        app.tools.append(f"php={version}")


def _add_laravel(app: App) -> None:
    folder = app.folder
    app.kind = "Laravel"
    # Laravel's key must have 32 characters.
    app.activate = "export APP_KEY=${PREVIEW_RANDOM:0:32}; "
    app.env |= {"APP_KEY": None, "APP_URL": "${PREVIEW_URL}", "ASSET_URL": "${PREVIEW_URL}"}
    declared = variables.declared(folder)
    config = folder.read("config/database.php", "app/Config/database.php")
    default = re.search(r"'DB_CONNECTION',\s*'(\w+)'", config)
    stated = declared.get("DB_CONNECTION")
    connection = stated.example if stated else default[1] if default else "sqlite"
    named: dict[str, Database] = {"pgsql": "postgres", "mysql": "mariadb", "mariadb": "mariadb"}
    app.databases = [named.get(connection, "sqlite")]
    if any(each.example == "redis" for each in declared.values()):
        app.services.append("redis")
        app.packages.append("php-redis")
    create = "" if connection in named else "touch database/database.sqlite && "
    app.migrate(f"{create}php artisan migrate --force")
    app.seed_example = "php artisan db:seed --force"
    # With --no-reload, the server is given this process's variables.
    app.serve(f"{app.activate}php artisan serve --no-reload --port $PORT")
