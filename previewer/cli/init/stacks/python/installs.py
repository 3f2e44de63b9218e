"""The step that installs a Python app's dependencies, with the tool that its files name."""

import fnmatch
import re

from previewer.cli.init.app import App, Entry
from previewer.cli.init.folder import Document, Folder

LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "Pipfile")
REQUIREMENTS = (
    "requirements.txt",
    *(f"requirements/{each}.txt" for each in ("local", "dev", "development", "base", "common")),
)
# Left to itself, uv would download the very release that .python-version names.
_PYTHON = '--python "$(command -v python3)"'
_VENV = f"uv venv --allow-existing {_PYTHON}"


def add_install(app: App) -> bool:
    folder = app.folder
    project, lock = folder.toml("pyproject.toml"), folder.has(*LOCKS) or ""
    # Code at the top is found where it is. Installing it needs a packaging that apps often lack.
    is_packaged = bool(folder.find("src/*/__init__.py"))
    is_packaged |= bool(project["project"]["scripts"] or project["project"]["entry-points"])
    if workspace := workspace_of(folder):
        run = f"UV_PROJECT_ENVIRONMENT=$PWD/.venv uv sync --frozen {_PYTHON}"
        watched = [*workspace.watch("uv.lock", "pyproject.toml"), *folder.watch("pyproject.toml")]
        app.installs.append(Entry.at(folder, "install", run, None, watch=watched))
        return True
    if lock == "uv.lock":
        run = f"uv sync --frozen {_PYTHON}"
    elif lock == "poetry.lock" or (not lock and project["tool"]["poetry"]["dependencies"]):
        run = f"{_VENV} && {_poetry(folder, project['tool']['poetry'], is_packaged)}"
    elif lock == "pdm.lock":
        run = f"{_VENV} && uvx --from 'pdm[locked]' pdm sync{'' if is_packaged else ' --no-self'}"
    elif lock:
        verb = "sync" if lock == "Pipfile.lock" else "install --skip-lock"
        run = f"{_VENV} && VIRTUAL_ENV=$PWD/.venv uvx pipenv {verb} --dev"
    else:
        files = filter(None, [folder.has(*REQUIREMENTS)])
        sources = [f"-r {each}" for each in files]
        if project["project"]["dependencies"].items or (project["project"] and not sources):
            sources.append("-e ." if is_packaged else "-r pyproject.toml")
        if folder.toml("src/pyproject.toml")["project"]:
            sources.append("-e src")
        if not sources and (group := main_group(project)):
            sources.append(f"--group {group}")
        if not (sources := sources or ["-e ."] * bool(folder.has("setup.py"))):
            return False
        run = f"{_VENV} && uv pip install {' '.join(sources)}"
    manifests = filter(folder.has, ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", lock))
    listed = (
        ("**/requirements*.txt", "requirements/", "*/pyproject.toml")
        if "pip install" in run and not lock
        else ()
    )
    # The checkout has no tags for such a tool to take the version from.
    from_git = re.search("setuptools.scm|hatch-vcs", folder.read("pyproject.toml"))
    env = {"SETUPTOOLS_SCM_PRETEND_VERSION": "0"} if from_git else None
    app.install(run, *listed, *manifests, env=env)
    return True


def main_group(project: Document) -> str:
    """Return the dependency group that stands for the app's dependencies, or an empty string."""
    names = () if project["project"] else ("main", "prod", "production", "base")
    return next((each for each in names if project["dependency-groups"][each].items), "")


def workspace_of(folder: Folder) -> Folder | None:
    """Return the root of the uv workspace that the folder is a member of, if that has a lock."""
    for parent in list(folder.and_parents())[1:]:
        members = parent.toml("pyproject.toml")["tool"]["uv"]["workspace"]["members"].items
        path = parent.path_to(folder)
        if parent.has("uv.lock") and any(fnmatch.fnmatchcase(path, e.text) for e in members):
            return parent
    return None


def _poetry(folder: Folder, settings: Document, is_packaged: bool) -> str:
    made_by = re.search(r"by Poetry (\d+)\.", folder.read("poetry.lock"))
    uvx = f"uvx --from 'poetry=={made_by[1]}.*'" if made_by else "uvx"
    sources = [each["url"].text for each in settings["source"].items]
    # The machine has a mirror of its own, and the lock's hashes hold it to the same files.
    names_mirror = bool(made_by and sources and all("mirror" in each for each in sources))
    is_old = bool(made_by and made_by[1] == "1" and not sources and _builds_from_source(folder))
    if not (names_mirror or is_old):
        return f"{uvx} poetry install{'' if is_packaged else ' --no-root'}"
    has_dev = settings["dev-dependencies"] or settings["group"]["dev"]
    export = f"poetry export --without-urls{' --with dev' if has_dev else ''}"
    run = f"{uvx} --with poetry-plugin-export {export} | uv pip install --no-deps -r -"
    # Poetry 1 builds with the newest setuptools, which lacks what the sources of its time import.
    run += " --build-constraints <(echo 'setuptools<70')" if is_old else ""
    return f"{run} && uv pip install --no-deps -e ." if is_packaged else run


def _builds_from_source(folder: Folder) -> bool:
    """Whether poetry.lock has a package whose only file is a source archive."""
    only_source = r'files = \[\s*\{file = "[^"]*\.(tar\.gz|zip)"[^}]*\},?\s*\]'
    return bool(re.search(only_source, folder.search("poetry.lock")))
