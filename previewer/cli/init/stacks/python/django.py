"""Reading a Django project's settings without running them."""

import posixpath
import re
import shlex

from previewer.cli.init import variables
from previewer.cli.init.app import App
from previewer.cli.init.containers.dockerfile import absolute, text_of
from previewer.cli.init.containers.layout import make_folders
from previewer.cli.init.folder import Folder
from previewer.cli.init.settings import RANDOM

# It logs in as the first superuser, and makes one with no usable password if there is none.
_LOG_IN = """shell -v 0 -c '
import json
from django.contrib.auth import get_user_model
from django.test import Client
User, client = get_user_model(), Client()
new = dict.fromkeys([User.USERNAME_FIELD, *User.REQUIRED_FIELDS], "admin@example.com")
admins = User._default_manager.filter(is_superuser=True).order_by("pk")
admin = next((each for each in admins if each.is_active), None)
client.force_login(admin or User._default_manager.create_superuser(**new, password=None))
print(json.dumps({"cookies": {name: each.value for name, each in client.cookies.items()}}))'\
"""
# It is runserver, with the collected files too. Their names have hashes, which pages then ask for.
_SERVE_COLLECTED = (
    "shell -v 0 -c 'import os; from django.conf import settings; "
    "from django.contrib.staticfiles import finders; from django.core import management; "
    'finder = finders.get_finder("django.contrib.staticfiles.finders.FileSystemFinder"); '
    'finder.locations.append(("", str(settings.STATIC_ROOT))); '
    'management.call_command("runserver", "--noreload", "--insecure", os.environ["PORT"])\''
)


def find_script(folder: Folder) -> str | None:
    scripts = folder.find("manage.py", "*/manage.py")
    return next((each for each in scripts if "django" in folder.read(each).lower()), None)


def add(app: App, script: str) -> None:
    home = app.folder / posixpath.dirname(script)
    manage = f".venv/bin/python {shlex.quote(script)}"
    # The settings may have paths that are relative to where the image runs it.
    if "/" in script and re.search(
        r"(?m)^(?!COPY|ADD).*[ \"](\./)?manage\.py", text_of(app.folder)
    ):
        manage = f"env -C {shlex.quote(posixpath.dirname(script))} ../.venv/bin/python manage.py"
    named = re.search(r"SETTINGS_MODULE[\"'],\s*[\"']([\w.]+)", app.folder.read(script))
    default = named[1] if named else ""
    if not _file_of(home, default) and _file_of(home / "src", default):
        home /= "src"
    module = _settings_module(app, home, default)
    # An image's or a hosting company's module is for production, and needs more than is here.
    app.env["DJANGO_SETTINGS_MODULE"] = module if module != default else None
    settings = _settings_text(home, module, set())
    if "split_settings" in settings and (own := _file_of(home, module)):
        parts = home.find(f"{posixpath.dirname(own)}/components/*.py")
        settings = "\n".join([*(_without_comments(home.read(each)) for each in parts), settings])

    app.kind, app.manage = "Django", manage
    _add_development_tools(app, settings)
    app.finds_database = bool(re.search(r"database_url|env\.db|dj_db_url", settings, re.IGNORECASE))
    if "sqlite" in settings.lower():
        app.databases = ["sqlite"]
    elif engine := re.search(r"backends\.(postg|mysql)", settings):
        app.databases = ["postgres" if engine[1] == "postg" else "mariadb"]
    reads = r"""\b(?:environ\[|env(?:\.\w+)?\(|config\()["']([A-Za-z_][A-Za-z0-9_]*)["'][])]"""
    required = rf"""^(?:\w+ *=|[ \t]*["']ENGINE["']:).*{reads}"""
    app.needs = dict.fromkeys(
        re.findall(required, settings, re.MULTILINE), "Django's settings file"
    )
    for key, value in (
        ("SECRET_KEY", RANDOM),
        ("CSRF_TRUSTED_ORIGINS", "${PREVIEW_URL}"),
        ("ALLOWED_HOSTS", "*"),
    ):
        if variable := _variable_for(key, settings):
            app.env[variable] = value

    if make := make_folders(_missing_folders(home, settings), _absolute_folders(settings)):
        app.step("folders", make, "The settings name them, and Django cannot make them.")

    # WhiteNoise serves what was collected, under names that Django's own finder does not know.
    collects = "STATIC_ROOT" in settings and "whitenoise" in settings.lower()
    hashes = "STATIC_ROOT" in settings and "Manifest" in settings
    if collects or hashes:
        app.step("static", f"{manage} collectstatic --noinput")
    app.migrate(f"{manage} migrate --noinput")
    if re.search(r"(?m)^COMPRESS_OFFLINE *= *True", settings) and "STATIC_ROOT" in settings:
        # Without DEBUG, every page fails until this has run.
        app.step("compress", f"{manage} compress --force")
    if "DatabaseCache" in settings:
        app.step("cache", f"{manage} createcachetable")
    if postdeploy := app.folder.json("app.json")["scripts"]["postdeploy"].text:
        # Unlike manage.py, django-admin has neither the settings nor the project on its path.
        run = app.activate + re.sub(r"django-admin(\.py)?", lambda _: manage, postdeploy)
        app.step("seed", run, "app.json's postdeploy script. It runs once, on a new database.")
    app.seed_example = (
        f"DJANGO_SUPERUSER_PASSWORD=CHOOSE-ONE {manage} createsuperuser --noinput "
        "--username demo --email demo@example.com"
    )
    if "django.contrib.auth" in settings and "django.contrib.sessions" in settings:
        app.logins["admin"] = f"{manage} {_LOG_IN}"
    has_static = "staticfiles" in settings or not settings
    if has_static and not re.search("whitenoise|heroku", settings, re.IGNORECASE):
        app.unfit_servers += ["gunicorn", "uwsgi"]  # neither would serve the static files
    static = ("--nostatic " if collects else "--insecure ") if has_static else ""
    run = f"{manage} runserver --noreload {static}$PORT"
    if hashes and not collects:
        run = f"{manage} {_SERVE_COLLECTED}"
    if host := _fixed_host(settings):
        app.serve(run, host=host)
    else:
        comment = "runserver learns the scheme from HTTPS, and refuses forms from any other."
        app.serve(f"HTTPS=${{PREVIEW_URL/#https:*/on}} {run}", comment=comment)


def _add_development_tools(app: App, settings: str) -> None:
    """Also install the requirements for development, if the settings load one of them."""
    files = app.folder.find(
        "requirements*dev*.txt", "dev*requirements.txt", "requirements/dev*.txt"
    )
    install = app.installs[0].keys
    if files and str(install["run"]).endswith("-r requirements.txt"):
        own, more = (
            app.folder.read(each).replace("-", "_") for each in ("requirements.txt", files[0])
        )
        # An indented `+=` or `append` usually depends on DEBUG, so only plain lists count.
        loaded = re.findall(
            r"""(?m)^(?:INSTALLED_APPS.*| {4})["'](debug_toolbar|django_extensions)""", settings
        )
        if any(each in more and each not in own for each in loaded):
            install["run"] = f"{install['run']} -r {shlex.quote(files[0])}"


def _settings_module(app: App, home: Folder, default: str) -> str:
    """Return the module that the example names, else manage.py's, else the likeliest.

    One that each developer copies from an example gets a step that does so.
    """
    example = variables.in_env_file(app.folder, variables.example_file(app.folder))
    stated = (
        example["DJANGO_SETTINGS_MODULE"].example if "DJANGO_SETTINGS_MODULE" in example else ""
    )
    for module in filter(None, (stated, default)):
        if file := _file_of(home, module):
            if file.removesuffix("/__init__.py").removesuffix(".py") != module.replace(".", "/"):
                paths = (home / file, home / f"{module.replace('.', '/')}.py")
                app.step("configure", shlex.join(["cp", "--", *map(app.folder.path_to, paths)]))
            return module
    in_image = re.search(r"""SETTINGS_MODULE[= ]["']?([\w.]+)""", text_of(app.folder))
    return _likely_settings(home) or default or (in_image[1] if in_image else "")


def _file_of(home: Folder, module: str) -> str | None:
    """Return a module's file, or else the example of it."""
    path = module.replace(".", "/")
    marks = ("example", "sample", "template", "dist")
    examples = (
        name for m in marks for name in (f"{path}.py.{m}", f"{path}.{m}.py", f"{path}_{m}.py")
    )
    return home.has(f"{path}.py", f"{path}/__init__.py", *examples)


def _likely_settings(home: Folder) -> str:
    names = ("development", "dev", "local", "__init__", "base")
    files = home.find("*/settings.py", *(f"*/settings/{name}.py" for name in names))
    return re.sub(r"(/__init__)?\.py$", "", files[0]).replace("/", ".") if files else ""


def _settings_text(home: Folder, module: str, seen: set[str]) -> str:
    """Return a settings module's text, without comments and with each `import *` expanded."""
    path = module.replace(".", "/")
    # Only the module that Django is given is made from its example.
    own = home.has(f"{path}.py", f"{path}/__init__.py") if seen else _file_of(home, module)
    if not (file := own) or file in seen:
        return ""
    seen.add(file)

    def include(match: re.Match[str]) -> str:
        package = file.split("/")[: -len(match[1])] if match[1] else []
        return _settings_text(home, ".".join([*package, match[2]]), seen)

    text = _without_comments(home.read(file))
    return re.sub(r"(?m)^[ \t]*from (\.*)([\w.]+) import \*.*", include, text)


def _without_comments(text: str) -> str:
    return re.sub(r"(?m)^[ \t]*#.*", "", text)


def _absolute_folders(settings: str) -> list[str]:
    """Return the folders for static files, uploads and SQLite that the settings name in full."""
    path = r"""["'](/[\w./-]{1,100})["']"""
    whole = (
        rf"""(?m)^(?:STATIC|MEDIA)_ROOT *= *(?:[\w.]+\((?:["']\w+["'], *(?:default=)?)?)?{path}"""
    )
    files = (each for each in re.findall(path, settings) if re.search(r"\.sqlite3?$", each))
    folders = (*re.findall(whole, settings), *map(posixpath.dirname, files))
    return sorted({absolute("/", each) for each in folders})


def _missing_folders(home: Folder, settings: str) -> list[str]:
    """Return the folders of SQLite files and logs that a checkout will lack.

    An example is BASE_DIR / "data" / "db.sqlite3", where git ignores all that `data` holds.
    """
    paths = re.findall(r"""BASE_DIR((?: *[,/] *["'][\w./-]{1,100}["']){1,5})""", settings)
    files = ("/".join(re.findall(r"""["'](.*?)["']""", each)) for each in paths)
    folders = {
        posixpath.dirname(each) for each in files if re.search(r"\.(sqlite3?|db|log)$", each)
    }
    missing = (each for each in folders if each and not home.find(f"{each}/*"))
    return sorted(posixpath.normpath(f"{home.name}/{each}") for each in missing)


def _assigned(key: str, settings: str) -> str:
    """Return the last value that a setting is given, up to the next blank line or statement."""
    values = re.findall(
        rf"(?m)^[ \t]*{key}\b[^=\n]*= *(.*(?:\n[ \t]+[\"'].*|\n[ \t]+os\..*)*)", settings
    )
    return str(values[-1]) if values else ""


def _variable_for(key: str, settings: str) -> str | None:
    """Return the environment variable that a setting is read from, if there is one."""
    reads = r"""(?:environ|env\w*|config)(?:\.\w+)?[(\[]\s*["'](\w+)"""
    found = re.search(reads, _assigned(key, settings)) or re.search(
        rf"""["']((?:DJANGO_)?{key})["']""", settings
    )
    return found[1] if found and re.fullmatch(r"(?!PREVIEW_|\d)\w+", found[1], re.ASCII) else None


def _fixed_host(settings: str) -> str | None:
    """Return a name from ALLOWED_HOSTS, or None if the app accepts the preview's own."""
    # The key of a subscript is no host's name.
    value = re.sub(r"(?<=[\w)])\[.*?\]", "", _assigned("ALLOWED_HOSTS", settings))
    names = re.findall(r"""["']\.?(\*|[\w.-]+)["']""", value)
    if "*" in names or "PREVIEW_" in settings or _variable_for("ALLOWED_HOSTS", settings):
        return None
    return next(each for each in ("localhost", "127.0.0.1", *names) if each in names or not names)
