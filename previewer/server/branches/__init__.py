"""Previews of the branches that `preview.branches` names.

webhook, poll, sweep -> sync -> intake -> (a preview's worker) -> reporter
"""

from previewer.server.branches.intake import BranchIntake
from previewer.server.branches.reporter import BranchReporter
from previewer.server.branches.sync import BranchSync
from previewer.server.core import Core
from previewer.server.feature import Feature, Timer, Worker
from previewer.server.runloop.queue import WorkQueue


def install(core: Core) -> Feature:
    if (forge := core.forge) is None:
        return Feature()
    store = core.store
    repositories = WorkQueue("branches", core.loop, workers=2)
    reports = WorkQueue("branch_reporter", core.loop, workers=2)
    intake = BranchIntake(
        limits=core.settings.limits, store=store, previews=core.previews, call_reporter=reports.add
    )
    sync = BranchSync(
        store=store,
        forge=forge,
        mirrors=core.mirrors,
        default_branches=core.default_branches,
        bases=core.bases,
        intake=intake,
    )
    reporter = BranchReporter(
        settings=core.settings, store=store, forge=forge, link_paths=core.link_paths
    )

    def report_all() -> None:
        for id in store.branches.ids():
            reports.add(id)

    core.hooks.repository_synced.add(repositories.add)
    core.hooks.rules_changed.add(lambda id: store.after_commit(lambda: repositories.add(id)))
    core.hooks.branch_changed.add(reports.add)
    return Feature(
        workers=[Worker(repositories, sync.sync, sync.give_up), Worker(reports, reporter.sync)],
        timers=[Timer(core.settings.sweep_interval, report_all)],
    )
