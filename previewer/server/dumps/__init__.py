"""Masked dumps: the operator's rules run in a scratch machine, and only a new dump leaves it.

worker -> machine -> session, which has plan hold the rules against the schema -> masker/
"""

from functools import partial

from previewer import __version__
from previewer.server.core import Core
from previewer.server.dumps import api, listing
from previewer.server.dumps.machine import MaskingMachines
from previewer.server.dumps.seeded_bases import SeededBases
from previewer.server.dumps.worker import WATCH, MaskingWorker
from previewer.server.feature import Feature, Timer, Worker
from previewer.server.runloop.queue import WorkQueue
from previewer.server.store.masked_dumps import FOLDER, MaskedDump
from previewer.server.web.dashboard.sections import Section
from previewer.server.web.operations import Gauge
from previewer.server.web.routing import Handlers


def install(core: Core) -> Feature:
    settings, queue = core.settings, WorkQueue("masking", core.loop, workers=1)
    machines = MaskingMachines(
        limits=settings.limits,
        backend=core.backend,
        boundary=core.boundary,
        machines=core.machines,
        memory=core.memory,
        guests=core.guests,
        stopping=core.stopping,
    )
    bases = SeededBases(settings=settings, store=core.store, bases=core.bases)
    named = {
        pattern: dump
        for pattern, each in sorted(settings.dumps.items())
        if (dump := MaskedDump.of(settings.state_dir, each))
    }
    dumps = {each.folder.name: each for each in named.values()}
    worker = MaskingWorker(
        dumps=dumps,
        patterns={key: tuple(e for e in named if named[e] == dumps[key]) for key in dumps},
        means=f"{__version__} {settings.limits.disk} {settings.limits.memory}",
        folder=settings.state_dir / FOLDER,
        backend=core.backend,
        vault=core.vault,
        machines=machines,
        queue=queue,
        on_rules_changed=bases.drop,
        on_made=bases.rebuild,
    )
    behind = partial(listing.count_behind, settings)
    return Feature(
        on_start=[worker.remove_unnamed, worker.follow_settings],
        workers=[Worker(queue, worker.reconcile)],
        timers=[Timer(WATCH, worker.watch)] if worker.dumps else [],
        api=api.routes,
        sections=[Section(page="admin", template="dumps/section.html", values=_section_values)],
        gauges=[Gauge("stale_dumps", "Dumps that could not be masked or read.", behind)],
        parts={api.RuleWriter: api.RuleWriter(machines)},
    )


async def _section_values(handlers: Handlers) -> dict[str, object]:
    return {"dumps": await handlers.call(api.list_dumps)}
