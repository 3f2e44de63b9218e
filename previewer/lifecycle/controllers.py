"""The controllers, their queues and their timers, wired together.

    webhook, sweep -> intake -> worker -> reporter

Intake reads GitHub and records what is wanted. A worker makes it so. The reporter tells GitHub.
Each has its own queue and retries, so an outage at GitHub never stops a worker.
`/preview` comments have two more: one to obey them, and one to answer them.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, timedelta
from functools import cache, partial

from apscheduler.schedulers.background import BackgroundScheduler

from previewer.config.settings import GitHubSettings, Settings
from previewer.deploy.logs import DeployLogs
from previewer.errors import NotFound, PreviewerError
from previewer.github.client import GitHub
from previewer.lifecycle import bases, relocation, sweep
from previewer.lifecycle.answers import Answerer
from previewer.lifecycle.context import Context
from previewer.lifecycle.crashes import watch_crashes
from previewer.lifecycle.intake import Intake
from previewer.lifecycle.memory import Memory
from previewer.lifecycle.previews import Previews
from previewer.lifecycle.report import Reporter
from previewer.lifecycle.slots import BuildSlots
from previewer.lifecycle.summons import Summonses, collect_summonses
from previewer.lifecycle.worker import Worker
from previewer.machines.fleet import controller
from previewer.machines.fleet.fleet import Fleet, Nodes
from previewer.model import Delivery, Summons, now, pull_request_id
from previewer.previews.gates import Gates
from previewer.runloop.queue import WorkQueue
from previewer.source.mirror import Mirrors
from previewer.store import Store
from previewer.store.vault import Vault

log = logging.getLogger(__name__)

MACHINE_SWEEP = timedelta(seconds=10)
MEMORY_WATCH = timedelta(seconds=2)
FLEET_WATCH = timedelta(seconds=3)
COLLECTION = timedelta(hours=1)
AWAKE_SHARE = 0.75


class Controllers:
    def __init__(self, settings: Settings, store: Store, node: Nodes) -> None:
        # APScheduler skips a job that is more than a second late, unless told never to.
        scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self._scheduler = scheduler
        # Threads are made on demand. A worker that is busy must never keep another waiting.
        self.workers = WorkQueue(
            "worker", scheduler, threads=2 * settings.limits.previews, longest_retry=5
        )
        self.intake = WorkQueue("intake", scheduler, threads=8, longest_retry=300)
        self.repositories = WorkQueue("repository", scheduler, threads=2, longest_retry=300)
        self.reports = WorkQueue("reporter", scheduler, threads=4, longest_retry=300)
        self.summonses = WorkQueue("summons", scheduler, threads=4, longest_retry=60)
        self.answers = WorkQueue("answer", scheduler, threads=2, longest_retry=300)
        traffic = Gates(self.workers.add)

        @cache
        def memory_budget() -> int:
            if settings.fleet:  # Nomad keeps the account of each node.
                return settings.limits.awake_memory or sys.maxsize
            return settings.limits.awake_memory or int(node.info().total_memory * AWAKE_SHARE)

        self.context = Context(
            settings=settings,
            store=store,
            previews=Previews(
                store, settings.limits, self.workers.add, self._report, self.intake.add
            ),
            node=node,
            traffic=traffic,
            mirrors=Mirrors(settings.state_dir / "git"),
            logs=DeployLogs(settings.state_dir / "logs"),
            slots=BuildSlots(settings.limits.builds, self.workers.add),
            memory=Memory(memory_budget, traffic, self.workers.add),
            vault=Vault(store, settings.state_dir / "secrets-key"),
            github=GitHub(settings.github) if settings.github else None,
        )

    def attend(self, delivery: Delivery | Summons) -> None:
        if isinstance(delivery, Summons):
            self.summonses.add(delivery.pull_request_id)
        elif delivery.number is None:
            self.repositories.add(delivery.repository_id)
        else:
            self.intake.add(pull_request_id(delivery.repository_id, delivery.number))

    @contextmanager
    def running(self) -> Iterator[None]:
        context = self.context
        with ExitStack() as stack:
            self._scheduler.start()
            stack.callback(self._scheduler.shutdown)
            readers = (self.summonses, self.intake, self.repositories)
            for queue in (self.answers, self.reports, self.workers, *readers):
                stack.callback(queue.stop)
            stack.callback(context.stopping.set)

            if isinstance(context.node, Fleet):
                self._follow_fleet(context.node)
            self.workers.start(Worker(context, self.workers.add_at).reconcile)
            for preview in context.store.previews.all(torn_down=False):
                self.workers.add(preview.id)
            self._every(MACHINE_SWEEP, lambda: sweep.sweep_machines(context, self.workers.add))
            self._every(MACHINE_SWEEP, lambda: watch_crashes(context))
            self._every(MEMORY_WATCH, lambda: sweep.watch_memory(context))
            self._every(COLLECTION, lambda: sweep.collect_records(context))
            if context.settings.github and context.github:
                self._follow_github(context.settings.github, context.github)
            yield

    def _report(self, pull_request_id: str) -> None:
        self.reports.add(pull_request_id)
        self.answers.add(pull_request_id)

    def _follow_fleet(self, fleet: Fleet) -> None:
        context = self.context
        fleet.tenants = relocation.PreviewTenants(context)

        def probe() -> None:
            fleet.members.probe()
            relocation.mark_affected(context, fleet, self.workers.add)

        self._every(FLEET_WATCH, probe)
        for job in (
            controller.follow_nomad,
            controller.fence,
            controller.keep_jobs,
            controller.finish_drains,
        ):
            self._every(FLEET_WATCH, partial(job, fleet, context.store))

    def _follow_github(self, settings: GitHubSettings, github: GitHub) -> None:
        context, store = self.context, self.context.store
        intake = Intake(context, settings, github)

        def read(id: str) -> None:
            intake.sync(id)
            self.summonses.add(id)
            if preview := context.previews.of_pull_request(id):
                bases.follow_default(context, preview.origin, preview.isolated)

        def read_repository(id: str) -> None:
            deliveries = store.deliveries.ids(handled=False, repository_id=id, number=None)
            sweep.sweep_repository(store, github, id, self.intake.add)
            repository = store.repositories.get(id)
            # A repository that is quiet and has no previews is not worth a mirror.
            if deliveries or store.previews.count(origin=repository.origin, removed_at=None):
                with suppress(NotFound):
                    intake.fetch_default(repository)
                bases.follow_default(context, repository.origin, isolated=False)
                if store.previews.count(origin=repository.origin, isolated=True, removed_at=None):
                    bases.follow_default(context, repository.origin, isolated=True)
            store.deliveries.update_each(deliveries, handled=True)

        self.intake.start(read)
        self.summonses.start(Summonses(context, github, self.answers.add).sync)
        self.answers.start(Answerer(store, github).sync)
        self.reports.start(Reporter(context.settings, store, github, context.logs).sync)
        self.repositories.start(read_repository)
        for delivery in store.deliveries.all(handled=False):
            self.attend(delivery)
        for report in store.reports.all(stale=True):
            self.reports.add(report.id)
        for summons in store.summonses.all(answered=False):
            self.summonses.add(summons.pull_request_id)
            self.answers.add(summons.pull_request_id)

        def sweep_github() -> None:
            for repository in store.repositories.all():
                self.repositories.add(repository.id)
            for repository in github.named_repositories():
                is_new = not store.repositories.count(id=repository.id)
                store.repositories.put(repository)
                if is_new:
                    self.repositories.add(repository.id)

        self._every(context.settings.sweep_interval, sweep_github)
        self._every(COLLECTION, lambda: collect_summonses(store))

    def _every(self, interval: timedelta, job: Callable[[], None]) -> None:
        def run() -> None:
            try:
                job()
            except PreviewerError as error:
                log.warning("a sweep was cut short", extra={"error": str(error)})

        self._scheduler.add_job(
            run, "interval", seconds=interval.total_seconds(), next_run_time=now()
        )
