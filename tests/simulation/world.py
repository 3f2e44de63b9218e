"""A server, its node and GitHub. The server can be killed, and started on any of its databases."""

import asyncio
import gc
import logging
import os
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

from greenlet import getcurrent

from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError, Unavailable
from previewer.server.core import Outside
from previewer.server.forges import events, github
from previewer.server.forges.github.events import WEBHOOKS
from previewer.server.machines import firewall
from previewer.server.machines.keys import new_keys
from previewer.server.main import FEATURES, Server
from previewer.server.model import Use, new_id
from previewer.server.previews.summary import summarize
from previewer.server.store import Store, database
from previewer.server.views.catalog import Holder
from tests.simulation.database import MemoryDatabase
from tests.simulation.faults import Faults
from tests.simulation.forecast_ledger import ForecastLedger
from tests.simulation.github import NAME, ORIGIN, SimulatedGitHub
from tests.simulation.invariants import Invariants
from tests.simulation.leak_ledger import LeakLedger
from tests.simulation.node import REGISTRY, Disk, Guests, Logs, Node
from tests.simulation.scheduler import Killed, Process, Scheduler, Violation, virtual_time
from tests.simulation.secret_ledger import SecretLedger
from tests.simulation.source import Commits, Config, GitMirrors
from tests.simulation.write_ledger import WriteLedger
from tests.support.memory_backend import MemoryBackend
from tests.support.server import parts_by_name

VISIT_SECONDS = 60
SECRET = "the repository's secret"

_world = None


@dataclass(frozen=True)
class Site:
    """What histories share, because it is slow to make."""

    folder: Path
    database: MemoryDatabase
    store: Store


class World:
    features = FEATURES

    def __init__(self, seed, site, has_secret=None):
        global _world
        _world = self
        self.scheduler = Scheduler(seed)
        choose = self.scheduler.random.choice
        self.polls = choose((True, *[False] * 5))
        memory, bases = choose(("2GiB", "3GiB", "16GiB")), choose((0, 0, 2))
        limits = memory, bases, choose((1, 2))
        self._settings_with = partial(_settings, site.folder, *limits, self.polls)
        self.name_dump(choose((None, None, site.folder / "shop.dump")))
        self.faults = Faults(self.scheduler)
        self.commits = Commits()
        allow = choose((None, ("api.example", "cdn.example")))
        config = Config(
            allow=allow,
            forks=choose(("approve", "auto")),
            on_data_loss=choose(("report", "fail")),
            branches=choose(((), ("release/*", "pr-1"))),
        )
        self.github = SimulatedGitHub(self, self.commits.add(None, config=config))
        self.backend = MemoryBackend(Disk())
        self.mirrors = GitMirrors(self)
        self.invariants, self.secrets = Invariants(self), SecretLedger(self)
        self.writes, self.forecasts = WriteLedger(self), ForecastLedger(self)
        self.leaks, self.logs = LeakLedger(self), Logs()
        self.node, self.guests = Node(self), Guests(self)

        self.database, self.store = site.database, site.store
        self.database.put_back(None)
        self.copies, self.right_database = [], None
        self.database_full = self.down = False
        # The server is killed in the place of this many-th write from now.
        self.writes_left = None
        self.process = self.server = None
        self.start()
        if choose((True, False)) if has_secret is None else has_secret:
            self.set_secret()

    def set_secret(self):
        with self.secrets.changing(ORIGIN, "API_KEY", SECRET):
            self.server.vault.put(ORIGIN, {"API_KEY": SECRET})

    def start(self):
        if self.down or (self.process and self.process.alive):
            return
        self.process, self.writes_left = Process(self.scheduler), None
        outside = Outside(
            loop=self.process,
            connect=lambda memory: self.node,
            guests=lambda backend: self.guests,
            mirrors=self.mirrors,
            logs=self.logs,
            forge=github.connect(self.settings, self.settings.github, self.github),
        )
        server = Server(self.settings, self.store, outside, self.features)
        self.server = parts_by_name(server)
        self._running = server.running()
        self._running.__enter__()

    def name_dump(self, file):
        """Change the configuration, which the server reads at its next start."""
        self.dump, self.settings = file, self._settings_with(file)
        self.renew_dump()

    def renew_dump(self):
        if self.dump:
            self.dump.touch()
            os.utime(self.dump, (self.scheduler.now - 1, self.scheduler.now - 1))

    def kill(self):
        self.process.close()
        self.guests.in_step.clear()
        self.guests.building.clear()

    def use_database(self, content):
        self.kill()
        self.database.put_back(content)
        self.invariants.on_other_database()

    def ask(self, request):
        """As the API would. It may be refused, and is lost if the server is down."""

        def run():
            with suppress(PreviewerError):
                request(self.server)

        self.process.spawn(run)

    def deliver(self, webhook):
        if self.polls:
            return
        id, name, body = webhook
        event = WEBHOOKS.parse(name, events.JSON, body)
        self.ask(lambda server: server.inbox.receive(id, name, event))

    def visit(self, id, stay=0):
        """Returns a task, whose result is whether the app answered. A stream stays open."""
        gates, process = self.server.gates, self.process

        async def request():
            answered = False
            with suppress(PreviewerError):
                async with gates.admit(id, timeout=VISIT_SECONDS, use=Use.WRITTEN) as ticket:
                    preview = self.store.previews.last(id=id) if process.alive else None
                    if preview and (serving := summarize(preview).serving):
                        answered = self._answer(preview, serving, gates)
                    if answered and stay:
                        ticket.mark_endless()
                        await asyncio.sleep(stay)
            return answered

        return self.scheduler.asyncio.create_task(self.invariants.watching(request()))

    def visit_view(self, id, choose, writer=None, stay=0):
        """As `visit`. `choose` takes the catalog and the preview, and gives the subject."""
        gates, views = self.server.gates, self.server.views
        holder = writer and Holder(lease_id=writer, browser=writer, credential=writer)

        async def request():
            with suppress(PreviewerError):
                if not (subject := choose(views, self.store.previews.get(id))):
                    return False
                self.invariants.on_view_opened(view := views.open(id, subject, holder))
                async with gates.admit(view.id, timeout=VISIT_SECONDS) as ticket:
                    if not (machine := self.backend.machine(view.id)) or machine.state != "running":
                        gates.suspect(view.id)
                        return False
                    self.invariants.on_view_visit(view)
                    ticket.mark_endless()
                    await asyncio.sleep(stay)
                return True
            return False

        return self.scheduler.asyncio.create_task(self.invariants.watching(request()))

    def close(self):
        self.kill()
        self._running.__exit__(None, None, None)
        self.scheduler.asyncio.set_exception_handler(lambda *_: None)
        for task in asyncio.all_tasks(self.scheduler.asyncio):
            task.cancel()
        self.scheduler.asyncio.spin()
        self.scheduler.asyncio.close()

    def _answer(self, preview, serving, gates):
        machine = self.backend.machine(preview.id)
        if machine is None or machine.state != "running":
            gates.suspect(preview.id)
            return False
        self.invariants.on_visit(preview, serving)
        return True


@contextmanager
def simulating():
    """Puts the virtual clock in place, and yields the Site for histories to be played on."""
    real_transaction = database.Database.transaction

    @contextmanager
    def transaction(self):
        if self._writing_thread is None and (process := getattr(getcurrent(), "process", None)):
            _before_write(process)
        try:
            with real_transaction(self):
                yield
        except BaseException:
            memory.forget_answers()
            raise

    def report_bug(record):
        # The server logs a traceback for any error that it did not expect.
        error = record.exc_info and record.exc_info[1]
        if error and not isinstance(error, OSError | PreviewerError) and _world.process.alive:
            raise Violation(f"the server met a bug: {error!r}") from error
        return False

    handler, logger = logging.Handler(), logging.getLogger("previewer")
    handler.addFilter(report_bug)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        keys, memory = new_keys(), MemoryDatabase()
        stack.enter_context(virtual_time())
        for replacement in (
            (database, "_connect", lambda path: memory.connection),
            (database.Database, "transaction", transaction),
            (firewall, "package_hosts", lambda _, ask: [REGISTRY]),
            (logger, "handlers", [handler]),
            (logger, "propagate", False),
            (logging, "_srcfile", None),
        ):
            stack.enter_context(patch.object(*replacement))
        # Making keys would take a tenth of a history's time.
        for module in ("previews.records", "bases.catalog", "deploy.spares"):
            stack.enter_context(patch(f"previewer.server.{module}.new_keys", lambda: keys))
        stack.enter_context(
            patch(
                "previewer.server.spares.worker.new_keys",
                lambda: keys.model_copy(update={"host_key": new_id()}),
            )
        )
        stack.enter_context(
            patch("previewer.server.machines.keys.public_key", lambda key: "public")
        )
        memory.remember_answers(store := Store(folder / "previewer.db"))
        # Or the last batch's garbage would be frozen too, and never freed.
        gc.collect()
        gc.freeze()
        stack.callback(gc.unfreeze)
        yield Site(folder, memory, store)


def _before_write(process):
    process.check_alive()
    _world.invariants.before_write()
    if _world.database_full:
        raise Unavailable("The server's disk is full, so nothing was stored.")
    if _world.writes_left is not None:
        _world.writes_left -= 1
        if _world.writes_left < 0:
            process.alive = False
            _world.scheduler.call_at(_world.scheduler.now, _world.kill)
            _world.scheduler.call_at(_world.scheduler.now + 1, _world.start)
            raise Killed


@cache
def _settings(folder, awake_memory, bases, builds, polls, dump):
    webhooks = {} if polls else {"webhook_secret": "s" * 32}
    return Settings.model_validate(
        {
            "state_dir": str(folder),
            "url": "http://ci.example.com",
            "preview_domain": "previews.example.com",
            "isolated_domain": "forks.example.net",
            "github": {"token": "token", "repositories": [NAME], **webhooks},
            "dumps": {NAME: str(dump)} if dump else {},
            "limits": {
                "awake_memory": awake_memory,
                "bases": bases,
                "builds": builds,
                "branch_previews": 2,
                "fork_previews": 2,
                "waiting_forks": 2,
            },
        }
    )
