"""The parts that every feature may use. The core knows no feature, and calls them only by hooks."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from previewer.common.config.settings import Settings
from previewer.server.auth.identities import Identities
from previewer.server.bases.catalog import Bases
from previewer.server.bases.scratch_deploys import ScratchDeploys
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.login_command import LoginCommands
from previewer.server.deploy.logs import DeployLogs
from previewer.server.deploy.processes import AppProcesses
from previewer.server.deploy.spares import Spares
from previewer.server.forges.drivers import connect_forge
from previewer.server.forges.forge import Forge
from previewer.server.forges.git import git_credentials
from previewer.server.gateway import Gateway
from previewer.server.machines.backend import Backend, Driver
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.connection import connect
from previewer.server.machines.dispatcher import Dispatcher
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.gates import Gates
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.machines.slots import BuildSlots
from previewer.server.previews.default_branches import DefaultBranches
from previewer.server.previews.forecasts import Forecasts
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.link_paths import LinkPaths
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.service import PreviewService
from previewer.server.previews.waiting import WaitingData
from previewer.server.runloop.loop import Loop, ThreadLoop
from previewer.server.runloop.queue import WorkQueue
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store
from previewer.server.store.vault import Vault
from previewer.server.tours.browsers import Browsers

AWAKE_SHARE = 0.75


@dataclass(frozen=True, kw_only=True)
class Outside:
    """All that the server touches besides its database. The simulation replaces each."""

    loop: Loop
    # A fleet makes room on a node by asking the memory budget to put a neighbour to sleep.
    connect: Callable[[Memory], Driver]
    guests: Callable[[Backend], Guests]
    mirrors: GitMirrors
    logs: DeployLogs
    forge: Forge | None

    @classmethod
    def real(cls, settings: Settings, store: Store) -> "Outside":
        return cls(
            loop=ThreadLoop(),
            connect=partial(connect, settings, store),
            guests=partial(Guests, settings),
            mirrors=GitMirrors(settings.state_dir / "git", settings.limits.mirror),
            logs=DeployLogs(settings.state_dir / "logs"),
            forge=connect_forge(settings),
        )


class Core:
    def __init__(self, settings: Settings, store: Store, outside: Outside) -> None:
        self.settings, self.store, self.loop = settings, store, outside.loop
        self.mirrors, self.logs, self.forge = outside.mirrors, outside.logs, outside.forge
        self.vault = Vault(store, settings.state_dir / "secrets-key")
        self.hooks = Hooks()
        self.stopping = threading.Event()
        self._wire_machines(outside)
        self.spares = Spares()
        self.previews = PreviewRecords(
            store=store,
            limits=settings.limits,
            call_worker=self.dispatcher.previews.add,
            hooks=self.hooks,
            keys_for=self.spares.keys_for,
        )
        self._wire_deploys()
        self._wire_previews()
        self.identities = Identities(settings, store, self.forge)
        self.gateway = Gateway(
            settings=settings,
            store=store,
            gates=self.gates,
            dial=self.backend.dial_async,
            identities=self.identities,
        )

    def _wire_machines(self, outside: Outside) -> None:
        settings, store = self.settings, self.store
        self.dispatcher = Dispatcher(store, self.loop)
        self.gates = Gates(on_demand=self.dispatcher.notify)
        self.slots = BuildSlots(settings.limits.builds, on_granted=self.dispatcher.notify)
        self.memory = Memory(
            budget=cache(self._memory_budget),
            last_used=self.gates.last_used,
            call_worker=self.dispatcher.notify,
            overcommit=settings.limits.overcommit,
        )
        driver = outside.connect(self.memory)
        self.backend: Backend = driver
        self.guests = outside.guests(driver)
        self.boundary = Boundary(driver, settings, store)
        self.firewall = Firewall(
            settings=settings, store=store, backend=driver, mirrors=self.mirrors, vault=self.vault
        )
        self.firewall_queue = WorkQueue("firewall", self.loop, workers=16)
        self.machines = Machines(
            store=store,
            driver=driver,
            boundary=self.boundary,
            slots=self.slots,
            memory=self.memory,
            firewall=self.firewall,
            gates=self.gates,
            probes=self.guests,
            dispatcher=self.dispatcher,
        )

    def _wire_deploys(self) -> None:
        self.deploy_inputs = DeployInputs(
            settings=self.settings,
            store=self.store,
            vault=self.vault,
            mirrors=self.mirrors,
            git_credentials=partial(git_credentials, self.forge.reader) if self.forge else None,
        )
        self.processes = AppProcesses(
            settings=self.settings, guests=self.guests, deploy_inputs=self.deploy_inputs
        )
        self.logins = LoginCommands(guests=self.guests, deploy_inputs=self.deploy_inputs)
        self.browsers = Browsers(
            settings=self.settings,
            backend=self.backend,
            boundary=self.boundary,
            machines=self.machines,
            memory=self.memory,
            guests=self.guests,
            logins=self.logins,
        )
        self.bases = Bases(
            limits=self.settings.limits,
            store=self.store,
            backend=self.backend,
            boundary=self.boundary,
            mirrors=self.mirrors,
            deploy_inputs=self.deploy_inputs,
            call_builder=self.dispatcher.builders.add,
            on_availability=self.previews.report_all,
        )
        self.scratch_deploys = ScratchDeploys(
            backend=self.backend,
            machines=self.machines,
            boundary=self.boundary,
            bases=self.bases,
            guests=self.guests,
            deploy_inputs=self.deploy_inputs,
        )

    def _wire_previews(self) -> None:
        store, limits = self.store, self.settings.limits
        self.lookup = PreviewLookup(store)
        self.link_paths = LinkPaths(store, self.mirrors)
        self.waiting = WaitingData(
            limits=limits, store=store, previews=self.previews, backend=self.backend
        )
        self.default_branches = DefaultBranches(
            store=store,
            mirrors=self.mirrors,
            hooks=self.hooks,
            call_firewall=self.firewall_queue.add,
            call_worker=self.dispatcher.notify,
        )
        self.service = PreviewService(
            store=store,
            previews=self.previews,
            lookup=self.lookup,
            mirrors=self.mirrors,
            firewall=self.firewall,
        )
        self.forecasts = Forecasts(
            settings=self.settings,
            store=store,
            previews=self.previews,
            lookup=self.lookup,
            backend=self.backend,
            mirrors=self.mirrors,
            deploy_inputs=self.deploy_inputs,
        )

    def _memory_budget(self) -> int:
        if limit := self.settings.limits.awake_memory:
            return limit
        if self.settings.fleet:
            # Nomad keeps the account of each node.
            return sys.maxsize
        return int(self.backend.info().total_memory * AWAKE_SHARE)
