"""The server: the core, and the list of its features."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import import_module

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.findings import RunChecks
from previewer.server import reconcilers
from previewer.server.auth.identities import Identities
from previewer.server.bases.catalog import Bases
from previewer.server.core import Core, Outside
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.logs import DeployLogs
from previewer.server.feature import Feature
from previewer.server.forges.forge import Forge
from previewer.server.machines.backend import Backend
from previewer.server.machines.firewall import Firewall
from previewer.server.machines.gates import Gates
from previewer.server.machines.machines import Machines
from previewer.server.machines.slots import BuildSlots
from previewer.server.previews.forecasts import Forecasts
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.link_paths import LinkPaths
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.service import PreviewService
from previewer.server.store import Store
from previewer.server.store.vault import Vault
from previewer.server.web import api, dashboard, operations
from previewer.server.web.app import create_app
from previewer.server.web.dashboard.sections import Extensions
from previewer.server.web.operations import Gauges
from previewer.server.web.routing import Parts

# Each is a folder beside this file, with a function `install(core)`.
FEATURES = (
    "pulls",
    "branches",
    "uploads",
    "secrets",
    "shells",
    "views",
    "copies",
    "logins",
    "bug_reports",
    "comparisons",
    "merge_checks",
    "reviews",
    "exports",
    "dumps",
    "oauth",
    "orphans",
    "spares",
    "upkeep",
)


class Server:
    def __init__(
        self, settings: Settings, store: Store, outside: Outside, names: Sequence[str] = FEATURES
    ) -> None:
        self.core = core = Core(settings, store, outside)
        features: list[Feature] = [
            reconcilers.install(core),
            _core_routes(core),
            *(import_module(f"{__package__}.{name}").install(core) for name in names),
        ]
        self.whole = whole = reduce(Feature.merge, features)
        self.parts: Parts = {
            **whole.parts,
            Extensions: Extensions(names, whole.sections),
            Gauges: whole.gauges,
        }

    def create_app(self, examine: RunChecks = list) -> web.Application:
        return create_app(
            self.parts,
            api=self.whole.api,
            pages=self.whole.pages,
            open_pages=self.whole.open_pages,
            endpoints=self.whole.endpoints,
            examine=examine,
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run every worker and timer for the length of the block."""
        try:
            for job in self.whole.on_start:
                job()
            for queue, handle, give_up in self.whole.workers:
                queue.start(handle, give_up)
            for interval, job in self.whole.timers:
                self.core.loop.every(interval, job)
            yield
        finally:
            self.core.stopping.set()
            for worker in self.whole.workers:
                worker.queue.stop()
            self.core.loop.close()


def _core_routes(core: Core) -> Feature:
    parts: Parts = {
        Settings: core.settings,
        Store: core.store,
        Vault: core.vault,
        Identities: core.identities,
        Forge | None: core.forge,
        Backend: core.backend,
        Machines: core.machines,
        BuildSlots: core.slots,
        Firewall: core.firewall,
        Gates: core.gates,
        DeployInputs: core.deploy_inputs,
        DeployLogs: core.logs,
        Bases: core.bases,
        PreviewLookup: core.lookup,
        PreviewService: core.service,
        Forecasts: core.forecasts,
        LinkPaths: core.link_paths,
        Hooks: core.hooks,
    }
    return Feature(
        api=api.ROUTES,
        pages=dashboard.PAGES,
        open_pages=dashboard.OPEN_PAGES,
        endpoints=operations.routes,
        parts=parts,
    )
