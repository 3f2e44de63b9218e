"""A comparison that release 0.2 measured opens, and claims no more than that release knew."""

import json
import shutil
import sqlite3
from contextlib import closing

from previewer.admin.demo.installation import Installation
from previewer.cli.diff import describe
from previewer.server.store import Store
from tests.support.release import RELEASES


def swapped(name, other):
    """A column as 0.2 described it after a swap."""
    types = {"type_before": "text", "type_after": "text"}
    losses = {"values_lost": 0, "lost_by": {}, "moved_to": [f"users.{other}"]}
    return {"name": name, "change": "altered", "old_name": None, **types, **losses}


USERS = {
    "name": "users",
    "change": "altered",
    "old_name": None,
    "rows_before": 2,
    "rows_after": 2,
    "columns": [swapped("first", "last"), swapped("last", "first")],
    "indexes": [],
    "constraints": [],
    "rewritten": True,
    "locked": True,
}
DATABASES = [{"engine": "postgres", "name": "preview", "unmeasured": None, "tables": [USERS]}]
OLD_CODE = {"sha": "a" * 40, "tried": 2, "broken": [], "error": None}


def restore(state, *change):
    state.mkdir()
    shutil.copy(RELEASES / "0.2" / "secrets-key", state)
    with closing(sqlite3.connect(state / "previewer.db")) as database, database:
        database.executescript((RELEASES / "0.2" / "previewer.sql").read_text())
        database.execute(*change)
        return database.execute("SELECT id FROM comparisons").fetchone()[0]


def test_one_that_was_measured_has_a_caveat(tmp_path):
    change = "UPDATE comparisons SET measured = 1, finished = 1, databases = ?, old_code = ?"
    id = restore(tmp_path / "state", change, (json.dumps(DATABASES), json.dumps(OLD_CODE)))
    url = json.loads((RELEASES / "0.2" / "stored.json").read_text())["url"]
    with Installation(tmp_path, {"url": url, "node.socket": str(tmp_path / "none")}) as server:
        lines = describe(server.api(f"/comparisons/{id}").json())
    assert "  users: altered, rows 2 -> 2, rewritten, locked against reads" in lines
    assert "did not look for swaps" in lines[-1]


def test_one_that_still_waited_gets_the_present_format(tmp_path):
    id = restore(tmp_path / "state", "UPDATE comparisons SET measured = 0")
    with closing(Store(tmp_path / "state" / "previewer.db")) as store:
        assert store.comparisons.get(id).format == 2
