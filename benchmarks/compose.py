"""A new preview and a push, beside Docker Compose, which Coolify and Dokploy run for each.

Compose deploys the same app from the files in `compose_host`. A new preview is a new project:
`compose up --build` builds its image, and its database is initialised, migrated and seeded. A push
builds the image again, recreates the app's container and migrates. Each time ends with the first
page that shows the change. Compose and previewer take turns, and the one that waits is idle.
previewer has a spare ready, as when pull requests come minutes apart.

The host needs no Docker. dockerd runs at native speed in a machine of the `container` runtime, with
up to four processors and on the same kind of pool as the previews. Its base image is imported from
that machine's own Python and PostgreSQL. The clock runs inside the machine, so previewer's command
line, SSH and gateway are not in Compose's time.

Where there is a choice, it favours Compose:

- An untimed turn caches every layer but the source's, and no image is pulled.
- Its clock starts with the change on disk. previewer's starts with the webhook, and includes git.
- The database's health is checked every 0.1 s, and in a push not at all.
- PostgreSQL starts once, where the official image starts it twice.
- gunicorn gets Docker's SIGTERM itself, and no proxy stands before it.
"""

import json
import os
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from benchmarks.bench import running_bench
from benchmarks.results import Result
from benchmarks.runtimes import OTHERS
from benchmarks.speed import open_timed, push_timed

HOST = Path(__file__).with_name("compose_host")
MEASURES = (("Webhook to first page", "open", 0.25), ("Push to first page", "push", 0.6))


def measure(bench):
    with compose_host() as compose_turn:
        for runtime, where in OTHERS.items():
            running = bench.node.info().runtime == runtime
            with nullcontext(bench) if running else running_bench(bench.repeats, runtime) as other:
                ours, theirs = take_turns(other, compose_turn)
            for title, key, target in MEASURES:
                name = f"{where}: {title}"
                yield Result(name, "s", ours[key], "Docker Compose", theirs[key], at_most=target)


def take_turns(bench, compose_turn):
    assert bench.base
    ours, theirs = defaultdict(list), defaultdict(list)
    for _ in range(bench.repeats):
        bench.await_spare()
        settle()
        pull, _ = open_timed(bench, bench.repo, ours["open"])
        bench.await_spare()
        version, change = bench.change()
        push_timed(bench, pull, change, version, ours["push"])
        bench.close(pull)
        settle()
        for key, seconds in compose_turn().items():
            bench.note(f"Compose's {key}: up {seconds['up']:.2f}, page {seconds['page']:.2f}")
            theirs[key].append(seconds["page"])
    return ours, theirs


def settle():
    """Let the last turn's writes and clean-up end, so that the next turn does not pay for them."""
    time.sleep(2)
    os.sync()


@contextmanager
def compose_host():
    """Yield a function that runs one turn of Compose and returns its times."""
    # A server of its own, since closing a pull request waits for all of a bench's machines to go.
    with running_bench(1, "container") as bench:
        files = {file.name: file.read_text() for file in HOST.iterdir() if file.is_file()}
        bench.repo.push("compose", files)
        preview = bench.deployed(bench.repo.open_pull_request("compose"))
        turn(bench, preview)  # which fills the cache of layers
        yield partial(turn, bench, preview)


def turn(bench, preview):
    changes = json.dumps([bench.change(), bench.change()])
    return json.loads(bench.cli("exec", preview.name, "--", "python3", "turn.py", changes))
