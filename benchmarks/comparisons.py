"""Measuring a migration, beside reading both databases once.

The data is one PostgreSQL table of five columns. The baseline resumes both snapshots and copies the
table out of each. A dropped column is counted from sums, in one pass over each side. A column whose
values changed takes a second pass, for which the earlier snapshot is resumed again.
"""

import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.bare import bare_machine
from benchmarks.bench import timed
from benchmarks.results import Result
from tests.support.cli import Checkout

ROWS = (100_000, 1_000_000)
PROJECT = """
machine.services = ["postgres"]
steps.migrate = "psql -v ON_ERROR_STOP=1 $DATABASE_URL -f $(ls migrations/* | tail -1)"
processes.web = { run = "python3 -m http.server $PORT", port = 8000 }
"""
SCHEMA = """CREATE TABLE users AS SELECT i AS id, 'name ' || i AS name, '555-' || i AS phone,
    md5(i::text) AS token, now() - i * interval '1 s' AS seen FROM generate_series(1, {rows}) i;
ALTER TABLE users ADD PRIMARY KEY (id); VACUUM; CHECKPOINT;"""
# The first needs only sums. For the second, each value of that column is compared.
MIGRATIONS = {
    "a column dropped": "ALTER TABLE users DROP phone;",
    "1% of a column nulled": "UPDATE users SET name = NULL WHERE id % 100 = 0;",
}
SCAN = "psql -U preview -c 'COPY users TO STDOUT' >/dev/null"


def measure(bench):
    for rows in ROWS:
        checkout, name = Checkout(bench.folder / f"rows-{rows}"), f"rows-{rows}"
        checkout.commit({"previewer.toml": PROJECT, "migrations/0_a.sql": SCHEMA.format(rows=rows)})
        bench.cli("up", checkout.path)
        preview = bench.store.previews.last(name=name)
        for number, (what, migration) in enumerate(MIGRATIONS.items(), 1):
            checkout.commit({f"migrations/{number}_a.sql": migration})
            bench.cli("up", checkout.path)
            bench.cli("diff", name)
            before = bench.store.checkpoints.last(preview_id=preview.id)
            bench.command(preview, "checkpoint", f"after-{number}")
            after = bench.store.checkpoints.last(preview_id=preview.id)
            bench.command(preview, "sleep")
            ours, theirs, memory = [], [], []
            for _ in range(bench.repeats):
                with peak_memory(bench, memory):
                    compare(bench, preview, before, ours)
                scan(bench, preview, (before, after), theirs)
            yield Result(f"{rows:,} rows, {what}", "s", ours, "a scan of both", theirs, at_most=3)
            yield Result("The server's memory meanwhile", "MiB", memory)
        bench.cli("rm", name, "--yes")


def compare(bench, preview, checkpoint, samples):
    with timed(samples):
        bench.command(preview, "diff", checkpoint.name)
        while not (done := bench.store.comparisons.last(preview_id=preview.id)).measured:
            time.sleep(0.05)
    assert done.is_complete and done.values_lost, done.error
    bench.server.wait_for("its machine to go", lambda: len(bench.machines()) == 1)


def scan(bench, preview, checkpoints, samples):
    """Time copying the table out of each checkpoint, in a machine that is resumed for it."""
    took = []
    for each in checkpoints:
        with bare_machine(bench, each.id, preview.keys) as bare, timed(took):
            bare.copy()
            bare.resume()
            bare.ssh(SCAN)
    samples.append(sum(took))


@contextmanager
def peak_memory(bench, samples):
    def resident():
        pages = Path(f"/proc/{bench.server.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def watch():
        while not done.wait(0.1):
            seen.append(resident())

    done, seen = threading.Event(), [resident()]
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    samples.append(max(seen))
