"""Ruby, with Bundler: Rails, and other Rack apps. Rails runs in development mode.

The version comes from the `Gemfile`, `.ruby-version`, `Gemfile.lock` or the Dockerfile.
"""

import re

from previewer.cli.init import versions
from previewer.cli.init.app import App, Database
from previewer.cli.init.folder import Folder
from previewer.cli.init.services import DATABASE_ADDRESS, DATABASE_LOGIN
from previewer.cli.init.settings import RANDOM

DEBIAN_VERSION = "3.3"
_SERIES = (DEBIAN_VERSION, "3.4", "4.0", "3.2", "3.1", "2.7")
_GEMS = "/home/preview/.gem"
# By the name of the gem, or of Active Record's adapter.
_DRIVERS: dict[str, Database] = {
    "sqlite3": "sqlite",
    "pg": "postgres",
    "postgresql": "postgres",
    "mysql2": "mariadb",
    "trilogy": "mariadb",
}


def inspect(folder: Folder) -> App | None:
    if not folder.has("Gemfile"):
        return None
    app = App(folder, "Ruby")
    add_bundle(app)
    gems = re.findall(r"""(?m)^\s*gem[ (]+["']([\w-]+)""", folder.read("Gemfile"))
    app.databases = [database for name, database in _DRIVERS.items() if name in gems]
    app.services += ["redis"] if {"redis", "sidekiq", "resque"} & {*gems} else []
    app.packages += ["libvips42t64"] if {"image_processing", "ruby-vips"} & {*gems} else []
    if folder.has("config/application.rb"):
        _add_rails(app, gems)
    elif folder.has("config.ru"):
        server = "puma" if "puma" in gems else "rackup"
        app.serve(f"bundle exec {server} --port $PORT", 9292, host="localhost")
    elif main := folder.has("app.rb", "server.rb", "main.rb"):
        app.serve(f"bundle exec ruby {main}", 4567, host="localhost" if "sinatra" in gems else None)
    return app


def add_bundle(app: App) -> None:
    version = _version(app.folder)
    if version == DEBIAN_VERSION:
        app.packages += ["ruby", "ruby-dev", "ruby-bundler"]
        app.env["GEM_HOME"] = _GEMS
    else:
        # conda-forge's Ruby builds gems with conda-forge's compilers.
        app.tools += [f"ruby={version}", "c-compiler", "cxx-compiler", "pkg-config", "yaml"]
    app.install("bundle install", "Gemfile*", "*.gemspec")


def _version(folder: Folder) -> str:
    """Return the version of Ruby to install.

    Bundler insists on the very release that a Gemfile names. Otherwise its series will do.
    """
    pin = versions.pinned(folder, [".ruby-version"], ["ruby"])
    line = re.search(r"(?m)^\s*ruby[ (]+([^#\n]+)", folder.read("Gemfile"))
    wanted = re.findall(r"""["']([~<>=! ]*\d[\d.]*)["']""", line[1]) if line else []
    if (
        line
        and (exact := versions.number(wanted[0] if wanted else pin))
        and not re.search("[~<>]", line[1])
    ):
        return exact
    locked = re.search(r"(?m)^RUBY VERSION\s+ruby (\S+)", folder.read("Gemfile.lock"))
    stated = pin or (locked[1] if locked else versions.in_dockerfile(folder, "ruby"))
    series = versions.allowed(_SERIES, *(each.replace("~>", "~=") for each in wanted))
    return versions.number(stated, 2) or next(iter(series), DEBIAN_VERSION)


def _add_rails(app: App, gems: list[str]) -> None:
    """Set Rails up in its development mode, which needs no credentials or compiled assets."""
    folder, rails = app.folder, "bundle exec rails"
    app.kind, app.memory, app.finds_database = "Rails", 2, True
    app.env |= {"SECRET_KEY_BASE": RANDOM, "RAILS_ENV": None, "RACK_ENV": None}
    if sample := folder.find("config/database.yml", "config/database*"):
        if sample[0] != "config/database.yml" and re.fullmatch(r"[\w./-]+", sample[0]):
            app.step("configure", f"cp {sample[0]} config/database.yml")
        adapter = re.search(r"(?m)^\s*adapter: *[\"']?(\w+)", folder.read(sample[0]))
        if adapter and (database := _DRIVERS.get(adapter[1])):
            app.databases = [database]
            if database == "mariadb":
                app.env["DATABASE_URL"] = f"{adapter[1]}://{DATABASE_LOGIN}@{DATABASE_ADDRESS}"
    if app.databases and app.tools:
        headers = {"postgres": "libpq", "mariadb": "mariadb-connector-c", "sqlite": "libsqlite"}
        app.tools.append(headers[app.databases[0]])
    if "tailwindcss-rails" in gems:
        app.step("styles", f"{rails} tailwindcss:build")
    if app.databases:
        app.migrate(f"{rails} db:prepare")
    app.serve(f"rm -f tmp/pids/server.pid; {rails} server --port $PORT", 3000, host="localhost")
