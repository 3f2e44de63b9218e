"""The real db_reader and comparison, on folders of SQLite files in the place of machines."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext

from previewer.server.comparisons.measure import compare
from previewer.server.comparisons.measure.survey import program


def reader(scratch, services=(), files=None, variables=os.environ, printed=None):
    """Return a function that runs the db_reader on these services and this folder of files."""

    def ask(request, output):
        places = {"services": list(services), "folders": [str(files)] if files else []}
        (packed := scratch / "db_reader.zip").write_bytes(program(request | places))
        answer = subprocess.check_output(
            [sys.executable, "-S", "-m", "db_reader"],
            env={**variables, "PYTHONHASHSEED": "7", "PYTHONPATH": str(packed)},
        )
        if printed is not None:
            printed.append(answer)
        for start in range(0, len(answer), 1000):
            output(answer[start : start + 1000])

    return ask


def compare_folders(folder, printed=None):
    """It has `before` and `after` in it. All that the db_reader prints is added to `printed`."""

    def open_side(side):
        return nullcontext(reader(folder, files=folder / side, printed=printed))

    return compare(open_side, folder, lambda: None)[0]


def migrate_file(folder, schema, migration, printed=None):
    """Return the changes that a migration makes to a SQLite file, as a list of databases."""
    (folder / "before").mkdir()
    _run_script(folder / "before", schema)
    shutil.copytree(folder / "before", folder / "after")
    _run_script(folder / "after", migration)
    return compare_folders(folder, printed)


def _run_script(folder, script):
    with closing(sqlite3.connect(folder / "app.db")) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {script}")


def migrate(folder, schema, migration, printed=None):
    """Returns the tables of the one database, by name."""
    (database,) = migrate_file(folder, schema, migration, printed)
    assert database.tables, database.unmeasured
    return {each.name: each for each in database.tables}


def losses_in(tables):
    """From tables as records or as JSON."""
    tables = [each if isinstance(each, dict) else each.model_dump() for each in tables]
    return {
        f"{table['name']}.{column['name']}": column["lost_by"]
        for table in tables
        for column in table["columns"]
        if column["values_lost"] != 0
    }
