"""How much of the pool a backup and a move read, once their target has the image.

Two sleeping previews have eight checkpoints each.
"""

from benchmarks.bench import timed
from benchmarks.results import Result
from previewer.common.protocol import MIB
from previewer.node.storage.pool import Pool
from previewer.server.machines.fleet.transfer import send_machine, send_snapshot
from tests.support import pools
from tests.support.node import running_node

PREVIEWS, CHECKPOINTS = 2, 8
WRITE = "head -c 5M /dev/urandom >>uploads; sync"


def measure(bench):
    pool, opened = Pool(bench.server.state_dir / "node"), []
    for _ in range(PREVIEWS):
        pull, preview = bench.open()
        opened.append(pull)
        for number in range(CHECKPOINTS):
            bench.shell(preview, WRITE)
            bench.first_page(preview.name)
            bench.command(preview, "checkpoint", f"saved-{number}")
        bench.command(preview, "sleep")
    snapshots = [each for each in bench.node.snapshots() if not each.template]
    snapshots = [each.id for each in sorted(snapshots, key=lambda each: each.created_at)]
    machines = [each.id for each in bench.machines()]
    items = [*(f"snapshots/{id}" for id in snapshots), *(f"machines/{id}" for id in machines)]
    own = set().union(*(pools.blocks(pool, item) for item in items))
    differs = [len(own - pools.blocks(pool, "images/*")) * pools.BLOCK / MIB]

    def read_by(work):
        reads = pools.count_reads(pool)
        with timed(took := []):
            work()
        bench.note(f"it took {took[0]:.1f} s")
        return [reads() / MIB]

    def back_up():
        bench.cli("backup", bench.folder / "backup", "--config", bench.server.config)

    baseline = "what differs from the image"
    yield Result("Read by a first backup", "MiB", read_by(back_up))
    yield Result("Read by a later one", "MiB", read_by(back_up), baseline, differs, at_most=1.5)

    (folder := bench.folder / "other").mkdir()
    with running_node(folder, runtime=bench.node.info().runtime) as other:
        send_snapshot(bench.node, snapshots[0], other.client)
        other.client.remove_snapshot(snapshots[0])  # which leaves the image

        def move():
            for id in snapshots:
                send_snapshot(bench.node, id, other.client)
            for id in machines:
                send_machine(bench.node, id, other.client, id)

        yield Result(
            "Read by moving all of it", "MiB", read_by(move), baseline, differs, at_most=1.5
        )
    bench.close(*opened)
