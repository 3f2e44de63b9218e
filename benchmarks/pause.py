"""How long a checkpoint stops a guest, beside QEMU saving all of that guest's state to a file."""

import asyncio
import socket
import time

from qemu.qmp import QMPClient

from benchmarks.bench import SHOP
from benchmarks.results import Result
from previewer.common.protocol import GIB
from previewer.node.sandbox.network import Network

LOAD = """
psql -q "$DATABASE_URL" -c 'CREATE TABLE load (body text)'
row="INSERT INTO load SELECT md5(n::text) FROM generate_series(1, 200) n;"
setsid -f sh -c "yes \\"$row\\" | psql -q $DATABASE_URL" &>/dev/null
"""
FILL = "dd if=/dev/zero of=ballast bs=4M count=1024 oflag=direct status=none"


def measure(bench):
    pull, preview = bench.open()
    idle, full = pauses(bench, preview)
    yield Result("Checkpoint pause", "ms", idle, "QEMU's full save", full)
    yield Result("The same, against its limit", "ms", idle, at_most=150)
    bench.shell(preview, LOAD)
    busy, full = pauses(bench, preview)
    yield Result("The same, under write load", "ms", busy, "QEMU's full save", full)
    bench.close(pull)

    toml = (SHOP / "previewer.toml").read_text().replace("seed()", "seed( )")
    pull, preview = bench.open({"previewer.toml": toml})  # no base has this seed
    cold, _ = pauses(bench, preview)
    yield Result("The same, idle, for a machine built cold", "ms", cold, "a clone", idle)
    bench.close(pull)

    toml = (SHOP / "previewer.toml").read_text().replace("[machine]", '[machine]\ndisk = "50GiB"')
    pull, preview = bench.open({"previewer.toml": toml})
    large, _ = pauses(bench, preview)
    yield Result("The same, idle, on a 50 GiB disk", "ms", large, "a 10 GiB disk", idle)
    bench.shell(preview, FILL)
    filled, _ = pauses(bench, preview)
    yield Result("The same, with 4 GiB more data", "ms", filled, "a 10 GiB disk", idle)
    bench.close(pull)


def pauses(bench, preview):
    """Return our pauses and QEMU's, taken in turns with a few requests before each."""
    ours, theirs = [], []
    for number in range(bench.repeats):
        live(bench, preview)
        snapshot = bench.node.capture(preview.id, f"pause-{number}")
        bench.node.remove_snapshot(snapshot.id)
        ours.append(snapshot.pause_seconds * 1000)
        live(bench, preview)
        theirs.append(asyncio.run(full_save(bench, preview)) * 1000)
    return ours, theirs


def live(bench, preview):
    for _ in range(4):
        bench.server.request("GET", bench.url(preview.name)).raise_for_status()
        time.sleep(0.5)


async def full_save(bench, preview):
    """Time QEMU's save at its best: to the page cache, with no bandwidth limit and no sync."""
    network = Network.of_process(bench.processes(preview)[0])
    connection = network.open_socket(socket.AF_UNIX)
    connection.connect("\0monitor")
    qmp = QMPClient()
    await qmp.connect(connection)
    try:
        await qmp.execute("migrate-set-parameters", {"max-bandwidth": 64 * GIB})
        with (bench.folder / "full-save").open("wb") as file:
            qmp.send_fd_scm(file.fileno())
            await qmp.execute("getfd", {"fdname": "full"})
            started = time.monotonic()
            await qmp.execute("stop")
            await qmp.execute("migrate", {"uri": "fd:full"})
            while (status := (await qmp.execute("query-migrate"))["status"]) != "completed":
                assert status != "failed"
                await asyncio.sleep(0.005)
            await qmp.execute("cont")
            return time.monotonic() - started
    finally:
        (bench.folder / "full-save").unlink()
        await qmp.disconnect()
        network.close()
