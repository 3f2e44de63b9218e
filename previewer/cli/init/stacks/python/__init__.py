"""Python: pip, uv, Poetry, PDM and Pipenv; Django, Flask, FastAPI and Streamlit.

The version comes from `.python-version`, `runtime.txt`, the `Pipfile`, the Dockerfile or the
project's range. With none, `init` may ask pip's index which Python the pinned packages support.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from previewer.cli.init import versions
from previewer.cli.init.app import App, Database, Rank
from previewer.cli.init.folder import Folder
from previewer.cli.init.stacks.python import django, flask
from previewer.cli.init.stacks.python.installs import (
    LOCKS,
    REQUIREMENTS,
    add_install,
    main_group,
    workspace_of,
)
from previewer.cli.init.stacks.python.wheels import best_python
from previewer.common.guest import IMAGE_PYTHON

_SERIES = (IMAGE_PYTHON, "3.12", "3.11", "3.10", "3.9", "3.8", "3.14", "3.7", "3.6")
_NEWEST_FOR_DJANGO = {"1": "3.7", "2": "3.9", "3": "3.10", "4.0": "3.10", "4.1": "3.11"}
_DRIVERS: dict[Database, str] = {
    "postgres": "psycopg.*|asyncpg|pg8000",
    "mariadb": "mysqlclient|pymysql|aiomysql|mysql-connector.*",
}
_PACKAGES = {
    "python-ldap": ["libldap-dev", "libsasl2-dev"],
    "pycairo": ["libcairo2-dev"],
    "python-magic": ["libmagic1t64"],
    "weasyprint": ["libpango-1.0-0", "libpangoft2-1.0-0"],
    "opencv-python": ["libgl1", "libglib2.0-0t64"],
    "pyodbc": ["unixodbc"],
    "pdf2image": ["poppler-utils"],
    "pydub": ["ffmpeg"],
}
_MODULES = [
    f"{folder}{name}.py"
    for folder in ("", "*/", "src/*/")
    for name in ("wsgi", "asgi", "main", "app", "streamlit_app", "server", "__init__", "*")
]
_SEEDS = [f"**/{name}.py" for name in ("init_db", "create_db", "seed", "seed_data", "seed_db")]
_SERVERS = ("gunicorn", "uwsgi", "daphne", "hypercorn")
MAX_MODULES = 300
MAX_WORKFLOWS = 50


def inspect(folder: Folder) -> App | None:
    app = App(folder, "Python", activate=". .venv/bin/activate; ")
    needs = _dependencies(folder)
    if folder.toml("pyproject.toml")["tool"]["uv"]["workspace"] and not needs:
        return None  # its members are the apps
    if not add_install(app):
        return _script(App(folder, "Python"), "python3")
    _add_version(app, needs)
    app.databases = [key for key, names in _DRIVERS.items() if _any(names, needs)]
    # Another dependency may bring a driver, as `databases[asyncpg]` does.
    listed = folder.read(*REQUIREMENTS) + str(
        folder.toml("pyproject.toml")["project"]["dependencies"]
    )
    extras = {"postgres": "postg|psycopg|asyncpg", "mariadb": "mysql"}
    app.drivers = ["sqlite", *app.databases]
    app.drivers += [key for key in _DRIVERS if re.search(rf"\w\[[\w, -]*({extras[key]})", listed)]
    # Without a mail server, signing up would end in an error.
    app.services += ["mail"] if _any("flask-mail.*|django-(allauth|registration.*)", needs) else []
    app.services += ["redis"] if _any("(django-)?redis|channels-redis|rq", needs) else []
    app.packages += [each for name in needs for each in _PACKAGES.get(name, ())]
    app.unfit_servers = [each for each in _SERVERS if not any(n.startswith(each) for n in needs)]
    if manage := django.find_script(folder):
        django.add(app, manage)
    elif not _add_server(app, needs):
        _script(app, ".venv/bin/python")
    return app


def _dependencies(folder: Folder) -> dict[str, str]:
    """Return the required dependencies, each with its exact version if it has one."""
    project = folder.toml("pyproject.toml")
    manifests = (project, folder.toml("src/pyproject.toml"))
    lines = [each.text for file in manifests for each in file["project"]["dependencies"].items]
    lines += [each.text for each in project["dependency-groups"][main_group(project)].items]
    lines += _requirement_lines(folder, folder.has(*REQUIREMENTS) or "", set())
    for table in (project["tool"]["poetry"]["dependencies"], folder.toml("Pipfile")["packages"]):
        lines += [name for name, entry in table.table.items() if not entry["optional"].value]
    locked = folder.json("Pipfile.lock")["default"].table
    lines += [name + entry["version"].text for name, entry in locked.items()]
    found: dict[str, str] = {}
    for line in lines:
        if match := re.match(
            r"([A-Za-z0-9][\w.-]*)\s*(\[.*?\])?\s*(?:==\s*([\w.]+)(?![\w.*]))?", line
        ):
            name = str(canonicalize_name(match[1]))
            found[name] = match[3] or found.get(name, "")
    return found


def _requirement_lines(folder: Folder, name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for line in map(str.strip, folder.read(name).splitlines()):
        if included := re.match(r"(?:-r|--requirement)[\s=]*(\S+)", line):
            other = posixpath.normpath(posixpath.join(posixpath.dirname(name), included[1]))
            yield from _requirement_lines(folder, other, seen) if other not in seen else ()
        elif local := re.fullmatch(r"(?:-e\s+)?([\w./-]+)", line):
            project = (folder / local[1]).toml("pyproject.toml")["project"]
            yield from [each.text for each in project["dependencies"].items] or [line]
        else:
            yield line


def _any(names: str, needs: dict[str, str]) -> bool:
    return any(re.fullmatch(names, each) for each in needs)


def _add_version(app: App, needs: dict[str, str]) -> None:
    folder = app.folder
    project, pipfile = folder.toml("pyproject.toml"), folder.toml("Pipfile")["requires"]
    packaged = re.search(
        r"python_requires\s*=\s*[\"']?([^\"'\n]+)",
        folder.read("setup.cfg") + folder.read("setup.py"),
    )
    range_ = (
        project["project"]["requires-python"].text
        or project["tool"]["poetry"]["dependencies"]["python"].text
        or (packaged[1] if packaged else "")
    )
    series = versions.allowed(_SERIES, range_)
    stated = (
        versions.pinned(folder, (".python-version", "runtime.txt"), ["python"]),
        pipfile["python_full_version"].text or pipfile["python_version"].text,
        folder.toml("netlify.toml")["build"]["environment"]["PYTHON_VERSION"].text,
        *versions.allowed(
            [versions.number(versions.in_dockerfile(folder, "python"), 2) or "3"], range_
        ),
    )
    version = next(
        (n for each in stated if (n := versions.number(each, 2) or "").startswith("3.")), None
    )
    if not series:
        # No series will do as a whole, so the range asks for one release.
        version = versions.number(range_)
    elif version is None:
        series = [each for each in series if each in _tested_versions(folder)] or series
        pinned = needs.get("django", "")
        newest = _NEWEST_FOR_DJANGO.get(pinned[:3]) or _NEWEST_FOR_DJANGO.get(pinned[:1])
        series = versions.allowed(series, f"<{newest}.999" if newest else "") or series
        pins = {name: pin for name, pin in needs.items() if pin}
        version = best_python(series, (workspace_of(folder) or folder).read(*LOCKS), pins)
    if version and version != IMAGE_PYTHON:
        app.languages["python"] = version


def _tested_versions(folder: Folder) -> list[str]:
    """Return the versions of Python that the repository's workflows run its tests with."""
    names = [each for each in folder.files if each.startswith(".github/workflows/")]
    texts = (folder.top.search(each) for each in names[:MAX_WORKFLOWS])
    tests = "\n".join(each for each in texts if re.search(r"pytest|manage\.py test|\btox\b", each))
    values = re.findall(r"python(?:[-_]versions?)?:(.*(?:\n *- *[\"']?3\..*)*)", tests)
    return re.findall(r"\b3\.\d+", "\n".join(values))


def _add_server(app: App, needs: dict[str, str]) -> bool:
    folder = app.folder
    named = re.search(
        r"^\s*FLASK_APP\s*=\s*[\"']?([\w./]+)", folder.read(".flaskenv"), re.MULTILINE
    )
    files = folder.find(*([named[1]] if named else []), *_MODULES)[:MAX_MODULES]
    texts = {name: folder.search(name) for name in files}
    for name, text in texts.items():
        # In the src layout, src is not part of a module's name.
        in_src = name.startswith("src/") and not re.search(r"(from|import) src\b", text)
        path = "PYTHONPATH=src " if in_src else ""
        module = re.sub(r"(/__init__)?\.py$", "", name[4:] if in_src else name).replace("/", ".")
        if "streamlit" in needs and re.search(r"^import streamlit", text, re.MULTILINE):
            app.kind, app.front_end = "Streamlit", True
            options = "--server.port $PORT --server.headless true"
            app.serve(f".venv/bin/streamlit run {shlex.quote(name)} {options}", 8501)
        elif not re.fullmatch(r"[\w.]+", module):
            continue
        elif target := _fastapi_target(text, needs):
            app.kind = "FastAPI"
            if "uvicorn" not in needs:
                app.installs[0].keys["run"] = (
                    f"{app.installs[0].keys['run']} && uv pip install uvicorn"
                )
            _add_migration(app, path)
            app.serve(f"{path}.venv/bin/uvicorn {module}:{target} --port $PORT")
        elif re.search(r"\bFlask\(", text) or ("create_app" in text and _any("flask.*", needs)):
            if not flask.add(app, f"{path}FLASK_APP={module} .venv/bin/flask", needs):
                _add_migration(app, path)
        else:
            continue
        if any("sqlite:" in each for each in texts.values()):
            app.databases = ["sqlite"]
        return True
    return False


def _fastapi_target(text: str, needs: dict[str, str]) -> str | None:
    makers = [r"(?:fastapi\.)?FastAPI"]
    makers += [r"(?:create|get)_app(?:lication)?", r"create_app\w+"] if "fastapi" in needs else []
    for maker in makers:
        if found := re.search(rf"^(\w+)(?:: *\w+)? *= *{maker}\(", text, re.MULTILINE):
            return found[1]
    factory = "FastAPI(" in text and re.search(r"^def (create_app\w*)\(\)", text, re.MULTILINE)
    return f"{factory[1]} --factory" if factory else None


def _add_migration(app: App, path: str) -> None:
    if has_alembic := app.folder.has("alembic.ini"):
        app.migrate(f"{path}.venv/bin/alembic upgrade head")
    # Beside migrations, a script that makes the tables is a leftover.
    if scripts := app.folder.find("**/initial_data.py", *(() if has_alembic else _SEEDS)):
        run = f"{path or 'PYTHONPATH=. '}.venv/bin/python {shlex.quote(scripts[0])}"
        app.step("seed", run, "It runs once, on a new database.")


def _script(app: App, python: str) -> App | None:
    """Serve a program that has no known framework but reads PORT. Return None if there is none."""
    for name in app.folder.find("main.py", "app.py", "server.py"):
        if re.search("[\"']PORT[\"']", app.folder.search(name)):
            app.rank = Rank.LAST_RESORT
            app.serve(f"{python} {name}")
            return app
    return None
