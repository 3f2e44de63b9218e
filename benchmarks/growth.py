"""How a comparison's time and memory grow, at ten times the tables, the rows and a row's size.

The real db_reader and comparison run on SQLite files on the host, so that no machine's fixed cost
hides their growth.
"""

import json
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.results import Result
from tests.support.comparing import compare_folders

# Each has the tables, their rows, and the bytes in a row's text.
CASES = {
    "tables": ((100, 100, 20), (1000, 100, 20)),
    "rows": ((1, 100_000, 20), (1, 1_000_000, 20)),
    "bytes in a row": ((1, 300, 100_000), (1, 300, 1_000_000)),
}
MEASURES = {"Time": "s", "The server's memory": "MiB", "The reader's, at most": "MiB"}
TABLE = """CREATE TABLE t{n} (id INTEGER PRIMARY KEY, amount INT, note TEXT);
WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
INSERT INTO t{n} SELECT i, i % 50, hex(randomblob({size} / 2)) FROM n;"""
CHANGE = "UPDATE t{n} SET note = NULL, amount = amount + 1 WHERE id % 10 = 0;"


def measure(bench):
    for what, sizes in CASES.items():
        small, large = (observe(bench.folder / "growth", *each, bench.repeats) for each in sizes)
        for place, (title, unit) in enumerate(MEASURES.items()):
            samples = ([each[place] for each in runs] for runs in (large, small))
            name = f"{title}, at ten times the {what}"
            yield Result(name, unit, next(samples), "a tenth", next(samples), at_most=10)


def observe(folder, tables, rows, size, repeats):
    for side, script in (("before", TABLE), ("after", CHANGE)):
        if side == "after":
            shutil.copytree(folder / "before", folder / side)
        (folder / side).mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / side / "app.db")) as database:
            steps = "".join(script.format(n=n, rows=rows, size=size) for n in range(tables))
            database.executescript(f"BEGIN; {steps} COMMIT")
    command = [sys.executable, "-m", "benchmarks.growth", folder]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    shutil.rmtree(folder)
    return runs


def peak_of_this_process():
    """Return this process's greatest size in MiB. `ru_maxrss` would begin at its parent's."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(each.split()[1]) for each in lines if each.startswith("VmHWM")) / 1024


if __name__ == "__main__":
    started = time.monotonic()
    (database,) = compare_folders(Path(sys.argv[1]))
    assert all(each.values_lost for each in database.tables) and not database.unmeasured
    # This is never less than the size that this process had when it started the reader.
    reader = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(json.dumps([time.monotonic() - started, peak_of_this_process(), reader]))
