"""A Flask app's server, its migrations and its key for sessions."""

import posixpath
import re
import shlex

from previewer.cli.init import variables
from previewer.cli.init.app import App
from previewer.cli.init.settings import RANDOM
from previewer.common.guest import GUEST_CHECKOUT

_INIT_DB = re.compile(r"""\.command\(\s*(?:name=)?["']((?:init|create)[_-]?db)["']""")
_CONFIG_FILE = ".venv/preview.cfg"
_CONFIG = (
    'from os import environ; globals().update({name: environ[name] for name in ("SECRET_KEY", '
    '"SQLALCHEMY_DATABASE_URI") if name in environ})'
)


def add(app: App, manage: str, needs: dict[str, str]) -> bool:
    """Serve the app, and return whether one of Flask's commands makes its tables."""
    folder = app.folder
    code = "\n".join(folder.search(e) for e in variables.sources(folder) if e.endswith(".py"))
    app.kind, app.manage = "Flask", manage
    app.serve(f"{manage} run --port $PORT")
    _replace_published_key(app, code)
    if folder.has("migrations/alembic.ini"):
        app.migrate(f"{manage} db upgrade")
    elif "flask-migrate" in needs and (found := folder.find("**/migrations/env.py")):
        app.migrate(f"{manage} db upgrade -d {shlex.quote(posixpath.dirname(found[0]))}")
    elif "flask-alembic" in needs:
        app.migrate(f"{manage} db upgrade")
    elif command := _INIT_DB.search(code):
        app.step("seed", f"{manage} {command[1]}", "It runs once, on a new database.")
    else:
        return False
    return True


def _replace_published_key(app: App, code: str) -> None:
    """Give a random SECRET_KEY to an app that takes it only in one of Flask's own ways."""
    if "from_prefixed_env()" in code:
        app.env["FLASK_SECRET_KEY"] = RANDOM
        return
    named = re.search(r"""from_envvar\(\s*["']([A-Z][A-Z0-9_]*)["']""", code)
    reads = re.findall(
        r"""\b(\w+) = os\.(?:environ\.get|getenv)\(["']([A-Z][A-Z0-9_]*)["']\)""", code
    )
    names = [named[1]] if named else [name for to, name in reads if f"from_pyfile({to})" in code]
    # A file of ours would take the place of one that the commit has.
    own_files = re.findall(r"""from_pyfile\(\s*["']([\w./-]+)""", code)
    if (
        names
        and re.search(r"""\bSECRET_KEY["'\]]* *= *b?["']""", code)
        and names[0] not in variables.declared(app.folder)
        and not any(app.folder.find(f"**/{each}") for each in own_files)
    ):
        comment = "The key in the app's code is no secret, and it takes another only from a file."
        app.step("configure", f"echo {shlex.quote(_CONFIG)} > {_CONFIG_FILE}", comment)
        path = posixpath.join(GUEST_CHECKOUT, (app.folder / _CONFIG_FILE).name)
        app.env |= {names[0]: path, "SECRET_KEY": RANDOM}
