"""Keeping a clone of each busy repository's base running, so that a new preview need not wait.

worker (which bases get one?) -> deploy/spares.py (the offer) -> deploy/attempt.py (its use)
"""

from functools import partial

from previewer.server.core import Core
from previewer.server.feature import MACHINE_SWEEP, Feature, Timer, Worker
from previewer.server.runloop.queue import WorkQueue
from previewer.server.spares.worker import ALL, SpareWorker


def install(core: Core) -> Feature:
    # In a fleet, Nomad places each machine under its own id, and reserves its memory.
    if core.settings.fleet or not core.settings.limits.spares:
        return Feature()
    queue = WorkQueue("spare", core.loop, workers=1)
    call_worker = partial(queue.add, ALL)
    worker = SpareWorker(
        limits=core.settings.limits,
        store=core.store,
        backend=core.backend,
        bases=core.bases,
        deploy_inputs=core.deploy_inputs,
        machines=core.machines,
        memory=core.memory,
        slots=core.slots,
        guests=core.guests,
        spares=core.spares,
        stopping=core.stopping,
        call_worker=call_worker,
    )
    return Feature(
        workers=[Worker(queue, worker.reconcile)], timers=[Timer(MACHINE_SWEEP, call_worker)]
    )
