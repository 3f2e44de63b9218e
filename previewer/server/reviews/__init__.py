"""Showing what a commit has changed on an app's pages, and taking screenshots for agents.

records (which deploy?) -> worker (whose turn is it?) -> run (three tours) -> verdict (text, pixels)
"""

from datetime import timedelta
from functools import partial

from previewer.server.core import Core
from previewer.server.feature import SECOND_CHANCE, Feature, Timer, Worker
from previewer.server.machines.turns import Turns
from previewer.server.reviews import api, screenshots
from previewer.server.reviews.page import ChangesPage
from previewer.server.reviews.pictures import Pictures
from previewer.server.reviews.records import Reviews
from previewer.server.reviews.run import Runner
from previewer.server.reviews.screenshots import Screenshots
from previewer.server.reviews.worker import NEXT, ReviewWorker
from previewer.server.runloop.queue import WorkQueue


def install(core: Core) -> Feature:
    queue = WorkQueue("review", core.loop, workers=1)
    pictures = Pictures(core.settings.state_dir / "reviews", core.store)
    reviews = Reviews(
        store=core.store,
        previews=core.previews,
        mirrors=core.mirrors,
        call_worker=partial(queue.add, NEXT),
    )
    runner = Runner(
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        deploys=core.scratch_deploys,
        processes=core.processes,
        deploy_inputs=core.deploy_inputs,
        browsers=core.browsers,
        pictures=pictures,
    )
    worker = ReviewWorker(
        limits=core.settings.limits,
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        slots=core.slots,
        memory=core.memory,
        deploy_inputs=core.deploy_inputs,
        browsers=core.browsers,
        stopping=core.stopping,
        reviews=reviews,
        runner=runner,
        turns=Turns(core.machines),
        queue=queue,
    )
    page = ChangesPage(
        settings=core.settings,
        store=core.store,
        guard=core.gateway.guard,
        notices=core.gateway.notices,
        pictures=pictures,
    )
    camera = Screenshots(browsers=core.browsers, stopping=core.stopping)
    core.hooks.deploy_succeeded.add(reviews.after_deploy)
    core.hooks.deploy_ended.add(reviews.wake)
    core.gateway.hooks.pages.append(page.find)
    core.gateway.hooks.overview.append(page.overview)
    return Feature(
        on_start=[pictures.remove_unfinished, reviews.call_worker],
        workers=[Worker(queue, worker.reconcile)],
        timers=[
            Timer(SECOND_CHANCE, queue.add_given_up),
            Timer(timedelta(minutes=1), pictures.collect),
        ],
        api=[*api.routes, *screenshots.routes],
        parts={Pictures: pictures, Screenshots: camera},
    )
