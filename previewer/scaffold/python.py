"""Python projects: Django, FastAPI and Flask."""

import re

from previewer.scaffold.draft import Draft, Folder

IMAGE_VERSION = "3.13"
_MANIFESTS = ("uv.lock", "requirements.txt", "pyproject.toml")
_DRIVERS = {"psycopg|asyncpg": "postgres", "mysqlclient|pymysql": "mariadb", "redis": "redis"}
_MODULES = ("*.py", "*/__init__.py", "*/main.py", "*/app.py", "*/wsgi.py", "src/*/*.py")


def add_install(draft: Draft, folder: Folder) -> bool:
    if not (manifest := folder.has(*_MANIFESTS)):
        return False
    version = folder.version(".python-version", "runtime.txt")
    if version and version not in (IMAGE_VERSION, "3"):
        draft.machine["python"] = version
    if manifest == "uv.lock":
        run = "uv sync --frozen"
    else:
        run = f"uv venv --allow-existing && uv pip install -r {manifest}"
    watched = ("requirements*.txt", "requirements/") if manifest.endswith(".txt") else (manifest,)
    draft.step(folder, "install", run, watch=folder.watch(*watched))
    for drivers, service in _DRIVERS.items():
        if _depends_on(folder, drivers):
            draft.need(service)
    return True


def add_server(draft: Draft, folder: Folder) -> None:
    if folder.has("manage.py") and "django" in folder.read("manage.py").lower():
        return _add_django(draft, folder)
    for name in folder.find(*_MODULES):
        text = folder.read(name)
        module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if not re.fullmatch(r"[\w.]+", module):
            continue
        if made := re.search(r"^(\w+)(?:: *\w+)? *= *(?:fastapi\.)?FastAPI\(", text, re.MULTILINE):
            return _add_fastapi(draft, folder, f"{module}:{made[1]}")
        is_factory = "create_app" in text and _depends_on(folder, "flask")
        if is_factory or re.search(r"\bFlask\(", text):
            return _add_flask(draft, folder, module)
    return None


def checks_host(folder: Folder) -> bool:
    """Django does, and then refuses forms from a scheme that it does not expect."""
    settings = folder.find("*/settings.py", "*/settings/*.py")
    return bool(folder.has("manage.py")) and not any("PREVIEW_" in folder.read(s) for s in settings)


def _add_django(draft: Draft, folder: Folder) -> None:
    manage = ".venv/bin/python manage.py"
    draft.found.append("Django")
    draft.step(folder, "migrate", f"{manage} migrate --noinput", "A checkpoint comes before it.")
    draft.seed_example = (
        f"DJANGO_SUPERUSER_PASSWORD=CHOOSE-ONE {manage} createsuperuser --noinput "
        "--username demo --email demo@example.com"
    )
    run = f"{manage} runserver --noreload --insecure $PORT"
    draft.serve(folder, run, 8000, checks_host=checks_host(folder))


def _add_fastapi(draft: Draft, folder: Folder, app: str) -> None:
    draft.found.append("FastAPI")
    if not _depends_on(folder, r"uvicorn|fastapi\[(standard|all)"):
        draft.step(folder, "server", "uv pip install uvicorn")
    _add_alembic(draft, folder)
    draft.serve(folder, f".venv/bin/uvicorn {app} --port $PORT", 8000)


def _add_flask(draft: Draft, folder: Folder, module: str) -> None:
    flask = f".venv/bin/flask --app {module}"
    draft.found.append("Flask")
    if folder.has("migrations/alembic.ini"):
        draft.step(folder, "migrate", f"{flask} db upgrade")
    else:
        _add_alembic(draft, folder)
    draft.serve(folder, f"{flask} run --port $PORT", 8000)


def _add_alembic(draft: Draft, folder: Folder) -> None:
    if folder.has("alembic.ini"):
        draft.step(folder, "migrate", ".venv/bin/alembic upgrade head")


def _depends_on(folder: Folder, names: str) -> bool:
    files = ("requirements.txt", "pyproject.toml", *folder.find("requirements/*.txt"))
    text = "\n".join(map(folder.read, files))
    return bool(re.search(rf"^[^#\n]*\b({names})", text, re.IGNORECASE | re.MULTILINE))
