"""Measuring what a migration did to the data, and trying the old code on the new data."""

import sys

from previewer.server.comparisons import api, page
from previewer.server.comparisons.old_code import OldCodeTrial
from previewer.server.comparisons.recent_paths import RecentPaths
from previewer.server.comparisons.records import Comparisons
from previewer.server.comparisons.worker import ComparisonWorker
from previewer.server.core import Core
from previewer.server.feature import (
    SECOND_CHANCE,
    Feature,
    Timer,
    Worker,
)
from previewer.server.runloop.queue import WorkQueue


def install(core: Core) -> Feature:
    queue = WorkQueue("comparison", core.loop, workers=sys.maxsize)
    comparisons = Comparisons(
        store=core.store,
        previews=core.previews,
        backend=core.backend,
        mirrors=core.mirrors,
        call_worker=queue.add,
    )
    old_code = OldCodeTrial(
        settings=core.settings,
        machines=core.machines,
        guests=core.guests,
        processes=core.processes,
        browsers=core.browsers,
        deploy_inputs=core.deploy_inputs,
    )
    recent_paths = RecentPaths()
    worker = ComparisonWorker(
        settings=core.settings,
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        slots=core.slots,
        memory=core.memory,
        guests=core.guests,
        deploy_inputs=core.deploy_inputs,
        stopping=core.stopping,
        comparisons=comparisons,
        old_code=old_code,
        recent_paths=recent_paths,
        queue=queue,
    )
    core.hooks.deploy_succeeded.add(comparisons.after_deploy)
    core.hooks.deploy_ended.add(comparisons.wake)
    core.hooks.commands["diff"] = comparisons.diff
    core.hooks.comment_verbs["accept-loss"] = comparisons.accept
    core.gateway.hooks.forwarding.add(recent_paths.note_visit)
    return Feature(
        on_start=[comparisons.wake_all],
        workers=[Worker(queue, worker.reconcile)],
        timers=[Timer(SECOND_CHANCE, queue.add_given_up)],
        api=api.routes,
        pages=page.routes,
    )
