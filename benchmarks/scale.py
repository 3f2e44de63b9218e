"""Two thousand sleeping previews, beside two hundred.

Each size has a server in this process, and a real node whose machines have records but no disks.
The two take turns, after one turn that fills their caches.
"""

import asyncio
from contextlib import AsyncExitStack, closing

from aiohttp.test_utils import TestClient, TestServer

from benchmarks.bench import timed
from benchmarks.results import Result
from previewer.common.heap import tune_collector
from previewer.node.runtimes.gvisor.runtime import SAVED
from previewer.node.storage.records import GUEST, MachineRecord
from previewer.server.previews.stamps import stamp_of
from previewer.server.store import Store
from tests.support.crowd import Site
from tests.support.node import running_node

FEW, MANY = 200, 2000
LINEAR = MANY / FEW
# No growth, but for the noise of a timing.
CONSTANT = 1.1
# Each measure's path, which is None for the sweep, and the most that it may grow.
MEASURES = {
    f"The list of {MANY} previews": ("/api/v1/previews", LINEAR),
    "A page of that list": ("/api/v1/previews?limit=50", CONSTANT),
    "The dashboard's first page": ("/", CONSTANT),
    "A search there that finds nothing": ("/?q=nothing", LINEAR),
    "The metrics": ("/metrics", LINEAR),
    "The sweep of machines": (None, LINEAR),
}


def measure(bench):
    yield from asyncio.run(compare(bench.folder, 3 * bench.repeats))


async def compare(folder, turns):
    results = []
    async with AsyncExitStack() as stack:
        sites = [await open_site(stack, folder / f"scale-{n}", n) for n in (FEW, MANY)]
        for name, (path, growth) in MEASURES.items():
            few, many = [], []
            for _ in range(1 + turns):
                for site, samples in zip(sites, (few, many), strict=True):
                    with timed(samples, 1000):
                        await ask(site, path)
            results.append(Result(name, "ms", many[1:], f"with {FEW}", few[1:], at_most=growth))
    return results


async def ask(site, path):
    if path:
        await site.get(path)
    else:
        assert not await site.sweep(None), "the sweep should find every machine in order"


async def open_site(stack, folder, count):
    folder.mkdir()
    node = stack.enter_context(running_node(folder, runtime="emulation"))
    store = stack.enter_context(closing(Store(folder / "previewer.db")))
    site = Site(folder, store, node.client)
    stack.callback(site.outside.loop.close)
    if count == FEW:
        tune_collector()  # as the server does, before it has read any preview
    site.grow_to(count, runtime="gvisor")
    for preview in store.previews.all():
        (guest := node.machine_folder(preview.id) / GUEST).mkdir(parents=True)
        (guest / SAVED).touch()
        shape, stamp = preview.status.release.project.machine.shape, stamp_of(preview)
        MachineRecord(shape=shape, runtime="gvisor", parent="base", stamp=stamp).write(guest.parent)
        site.server.core.firewall.apply(preview.id)
    site.client = await stack.enter_async_context(TestClient(TestServer(site.server.create_app())))
    return site
