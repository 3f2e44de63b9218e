"""Masking a dump, beside loading and dumping it plainly in a running machine of the same shape.

Masking is timed from when the server takes the files up, so it includes its machine's start and
both transfers. The baseline has the file in its machine already, and leaves its dump there.

The rows are loaded twice, and the second load is what proves that every constraint holds.
"""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.bench import timed
from benchmarks.comparisons import peak_memory
from benchmarks.results import Result
from previewer.admin.demo.installation import PREVIEWER
from previewer.server.dumps.rules import parse_rules
from previewer.server.dumps.session import MaskerSession
from tests.support.cli import Checkout
from tests.support.database_servers import Servers
from tests.support.masking import KEY, make_dump

ROWS = 1_000_000
TABLE = """CREATE TABLE users (id int PRIMARY KEY, email varchar(200) NOT NULL UNIQUE,
    name varchar(100), phone varchar(20), plan int, token char(32), seen date);
INSERT INTO users SELECT i, concat(left(md5(concat(i)), 12), '@real.test'), concat('Name ', i),
    concat('+1 555 ', 1000000 + i), i % 5, md5(concat('t', i)), '2020-01-01' FROM {numbers}"""
NUMBERS = {
    "postgres": "generate_series(1, {rows}) AS i",
    "mariadb": "(SELECT seq AS i FROM seq_1_to_{rows}) AS numbers",
}
RULES = """[tables.users]
id = "keep"
email = "email"
name = "name"
phone = "phone"
token = "token"
seen = "keep"
plan = {{ constant = {turn} }}
"""
PROJECT = """machine = {{ cpus = 2, services = ["{engine}"] }}
processes.web = {{ run = "python3 -m http.server $PORT", port = 8000 }}"""
PLAINLY = {
    "postgres": "psql -q1 $DATABASE_URL -f dump >/dev/null; pg_dump $DATABASE_URL >again",
    "mariadb": "mariadb <dump; mariadb-dump preview >again",
}
EMPTY = {"postgres": "psql $DATABASE_URL -c", "mariadb": "mariadb -e"}


def measure(bench):
    dump, mask = bench.folder / "dump.sql", bench.folder / "mask.toml"
    for engine in NUMBERS:
        with Servers() as servers:
            server = servers.server(engine)
            small, large = (
                peak_of_masker(server, engine, each, dump) for each in (ROWS // 10, ROWS)
            )
        ours, theirs, memory = [], [], []
        with named(bench, dump, mask):
            checkout = Checkout(bench.folder / engine)
            checkout.commit({"previewer.toml": PROJECT.format(engine=engine)})
            bench.cli("up", checkout.path)
            preview = bench.store.previews.last(name=engine)
            with dump.open("rb") as file:
                send = [*PREVIEWER, "exec", engine, "--", "sh", "-c", "cat >dump"]
                subprocess.run(
                    send, stdin=file, env=os.environ | bench.server.environment, check=True
                )
            # The first turn makes the template of the scratch machine.
            for turn in range(bench.repeats + 1):
                with peak_memory(bench, memory):
                    mask_once(bench, mask, turn, ours)
                script = f"TIMEFORMAT=%R; {{ time {{ {PLAINLY[engine]}; }}; }} 2>&1"
                theirs.append(float(bench.shell(preview, script)))
                bench.shell(preview, f"{EMPTY[engine]} 'DROP TABLE users'")
            bench.cli("rm", engine, "--yes")
        title = f"Masking {ROWS:,} rows on {engine}"
        yield Result(title, "s", ours[1:], "loading and dumping", theirs[1:], at_most=2)
        yield Result("The masker's memory", "MiB", [large], "a tenth", [small], at_most=1.1)
        yield Result("The server's memory meanwhile", "MiB", memory)


def mask_once(bench, mask, turn, samples):
    def look():
        time.sleep(0.05)
        return bench.server.api("/dumps").json()[0]

    mask.write_text(RULES.format(turn=turn))
    while look()["progress"] == "waiting for its turn":
        pass
    stages, began = {}, time.monotonic()
    with timed(samples):
        while (listed := look())["state"] == "masking":
            stages.setdefault(listed["progress"], round(time.monotonic() - began, 1))
    assert (listed["state"], listed["rows"]) == ("ready", ROWS), listed
    bench.note(stages, round(samples[-1], 1))


def peak_of_masker(server, engine, rows, dump):
    """Write the dump, and return the masker's greatest size in MiB as it masks that on the host."""
    script = TABLE.format(numbers=NUMBERS[engine].format(rows=rows))
    dump.write_bytes(make_dump(server, engine, script))
    peaks = [0]

    def shell(command, output, stdin):
        (given := dump.with_name("input")).write_bytes(stdin.read())
        line = ["sh", "-c", command.replace("python3", "sh -c 'echo $$ >pid; exec $0 $@' python3")]
        with (
            given.open("rb") as file,
            subprocess.Popen(
                line, stdin=file, stdout=subprocess.PIPE, env=server.variables
            ) as process,
        ):
            while data := process.stdout.read1():
                peaks.append(_peak(dump.with_name("masker") / "pid"))
                output(data)
        return process.returncode

    session = MaskerSession(shell, str(dump.with_name("masker")), services=None)
    with dump.open("rb") as file:
        schema = session.describe(file)
    session.mask(schema, parse_rules(RULES.format(turn=0).encode(), "m"), "m", KEY, lambda _: None)
    return max(peaks)


def _peak(pid_file):
    try:
        lines = Path(f"/proc/{pid_file.read_text().strip()}/status").read_text().splitlines()
    except OSError:
        return 0
    return next((int(each.split()[1]) / 1024 for each in lines if each.startswith("VmHWM")), 0)


@contextmanager
def named(bench, dump, mask):
    """The server runs with this dump in its settings, for a repository that has no preview."""

    def restart(text):
        bench.server.stop()
        bench.server.config.write_text(text)
        bench.server.start()
        bench.server.wait_for("the node", lambda: bench.server.api("/node").is_success)

    usual, paths = bench.server.config.read_text(), [json.dumps(str(each)) for each in (dump, mask)]
    mask.unlink(missing_ok=True)
    restart(usual + 'dumps."acme/masked" = {{ file = {}, mask = {} }}\n'.format(*paths))
    yield
    restart(usual)
