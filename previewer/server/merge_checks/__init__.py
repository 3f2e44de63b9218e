"""Trying each pull request's migrations on top of those that the default branch has gained.

records (is a run needed, and does git merge it?) -> worker (whose turn is it?) -> trial
"""

from functools import partial

from previewer.server.core import Core
from previewer.server.feature import SECOND_CHANCE, Feature, Timer, Worker
from previewer.server.machines.turns import Turns
from previewer.server.merge_checks.commits import Commits
from previewer.server.merge_checks.records import MergeChecks
from previewer.server.merge_checks.trial import Trial
from previewer.server.merge_checks.worker import NEXT, MergeWorker
from previewer.server.runloop.queue import WorkQueue
from previewer.server.web.dashboard.sections import Section


def install(core: Core) -> Feature:
    pulls = WorkQueue("merge_check", core.loop, workers=2)
    runs = WorkQueue("merge_run", core.loop, workers=1)
    commits = Commits(core.mirrors, core.settings.limits)
    checks = MergeChecks(
        store=core.store,
        previews=core.previews,
        commits=commits,
        call_update=pulls.add,
        call_worker=partial(runs.add, NEXT),
    )
    trial = Trial(
        backend=core.backend,
        deploys=core.scratch_deploys,
        mirrors=core.mirrors,
        deploy_inputs=core.deploy_inputs,
    )
    worker = MergeWorker(
        limits=core.settings.limits,
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        slots=core.slots,
        memory=core.memory,
        bases=core.bases,
        deploy_inputs=core.deploy_inputs,
        stopping=core.stopping,
        checks=checks,
        commits=commits,
        trial=trial,
        turns=Turns(core.machines),
        queue=runs,
    )
    core.hooks.pull_request_changed.add(pulls.add)
    core.hooks.repository_synced.add(checks.queue_repository)
    core.hooks.deploy_succeeded.add(lambda preview, *_: checks.before_success(preview))
    return Feature(
        on_start=[checks.queue_all],
        workers=[Worker(pulls, checks.update), Worker(runs, worker.reconcile)],
        timers=[
            Timer(SECOND_CHANCE, pulls.add_given_up),
            Timer(SECOND_CHANCE, runs.add_given_up),
        ],
        sections=[Section(page="preview", template="merge_checks/section.html")],
    )
