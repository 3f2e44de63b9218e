"""Pull requests: reading them from the code host, obeying their comments, and reporting back.

webhook, sweep -> intake -> (a preview's worker) -> reporter
"""

from dataclasses import replace
from functools import partial

from previewer.server.core import Core
from previewer.server.feature import (
    COLLECTION,
    Feature,
    Timer,
    Worker,
)
from previewer.server.forges.forge import Forge
from previewer.server.pulls import api, section, webhook
from previewer.server.pulls.inbox import Inbox
from previewer.server.pulls.intake import Intake
from previewer.server.pulls.polling import Polling
from previewer.server.pulls.queues import PullQueues
from previewer.server.pulls.replies import Replies
from previewer.server.pulls.reporter import Reporter
from previewer.server.pulls.repositories import RepositorySync
from previewer.server.pulls.service import PullService
from previewer.server.pulls.slash_commands import SlashCommands, collect_slash_commands
from previewer.server.pulls.sweep import PullSweep
from previewer.server.pulls.verdict import EligibilityCheck
from previewer.server.pulls.webhook import Webhook


def install(core: Core) -> Feature:
    queues = PullQueues(core.loop)
    pulls = PullService(store=core.store, call_intake=queues.intake.add)
    feature, inbox, receiver = Feature(), None, None
    if forge := core.forge:
        inbox = Inbox(forge.settings, core.store, on_delivery=queues.enqueue)
        receiver = Webhook(forge, core.store, inbox)
        feature = _follow(core, forge, queues, pulls, inbox)
    return replace(
        feature,
        api=api.routes,
        endpoints=webhook.routes,
        sections=[section.SECTION],
        parts={PullService: pulls, Inbox | None: inbox, Webhook | None: receiver},
    )


def _follow(
    core: Core, forge: Forge, queues: PullQueues, pulls: PullService, inbox: Inbox
) -> Feature:
    """Return the workers and timers that talk to the code host."""
    settings, reader = forge.settings, forge.reader
    repositories = RepositorySync(
        store=core.store,
        mirrors=core.mirrors,
        default_branches=core.default_branches,
        bases=core.bases,
        previews=core.previews,
        settings=settings,
        reader=reader,
        call_intake=queues.intake.add,
        on_synced=core.hooks.repository_synced,
    )
    eligibility = EligibilityCheck(
        limits=core.settings.limits,
        store=core.store,
        mirrors=core.mirrors,
        boundary=core.boundary,
        reader=reader,
        repositories=repositories,
    )
    intake = Intake(
        store=core.store,
        previews=core.previews,
        lookup=core.lookup,
        bases=core.bases,
        reader=reader,
        eligibility=eligibility,
        call_intake=queues.intake.add,
        call_slash_commands=queues.slash_commands.add,
    )
    slash_commands = SlashCommands(
        store=core.store,
        service=core.service,
        lookup=core.lookup,
        forecasts=core.forecasts,
        hooks=core.hooks,
        reader=reader,
        pulls=pulls,
        call_replies=queues.replies.add,
    )
    reporter = Reporter(
        settings=core.settings,
        store=core.store,
        logs=core.logs,
        link_paths=core.link_paths,
        forge=forge,
    )
    sweep = PullSweep(
        store=core.store,
        boundary=core.boundary,
        waiting=core.waiting,
        pulls=pulls,
        repositories=repositories,
        queues=queues,
    )
    core.hooks.pull_request_changed.add(queues.report)
    core.hooks.rules_changed.add(pulls.reread_open)
    core.hooks.rules_wanted.add(queues.repositories.add)
    workers = [
        Worker(queues.repositories, repositories.sync, repositories.give_up),
        Worker(queues.intake, intake.sync, intake.give_up),
        Worker(queues.slash_commands, slash_commands.sync),
        Worker(queues.replies, Replies(core.settings, core.store, forge).sync),
        Worker(queues.reports, reporter.sync),
    ]
    timers = [
        Timer(core.settings.sweep_interval, sweep.run),
        Timer(COLLECTION, partial(collect_slash_commands, core.store)),
    ]
    if settings.polls:
        polling = Polling(core.store, reader, inbox, queues.repositories.add)
        workers.append(Worker(queues.polls, polling.poll))
        timers.append(Timer(settings.poll_interval, sweep.poll))
    return Feature(on_start=[sweep.catch_up], workers=workers, timers=timers)
