"""The runtime that a machine gets, and the check before any start: whether its code may run so."""

from collections.abc import Callable

from previewer.common.config.project import Project
from previewer.common.config.settings import Settings
from previewer.common.errors import Forbidden
from previewer.common.protocol import Machine
from previewer.common.runtimes import RUNTIMES, RuntimeName, has
from previewer.server import policy
from previewer.server.machines.backend import Backend
from previewer.server.model import Provenance, Workload
from previewer.server.store import Store
from previewer.server.store.rules import rules_of

_WITHOUT_DOCKER = "Run the app without Docker: `previewer init --force --stack STACK` writes that."


class Boundary:
    def __init__(self, backend: Backend, settings: Settings, store: Store) -> None:
        self._backend = backend
        self._store = store
        self._containers_allowed = settings.node.containers_allowed
        self._settings = settings
        self._waived = settings.node.allow_emulated_forks

    def runtime_for(self, snapshot_id: str | None) -> RuntimeName:
        """Return the runtime of a machine made from this snapshot, or else from a new image."""
        default = self._backend.info().runtime
        saved = self._backend.snapshot(snapshot_id).runtime if snapshot_id else default
        return default if RUNTIMES[saved].fallback == default else saved

    def runtime_for_new(self, owner: Workload, project: Project) -> RuntimeName:
        """Return the runtime of a machine that is made for this project from a new image.

        That is the node's default, unless the project needs a container and the owner may have one.
        """
        offered = self._backend.info().offered
        fitting = (each for each in offered if not _lack(each, project))
        allowed = (each for each in fitting if not self._container_obstacle(owner, each))
        return next(allowed, offered[0])

    def check_needs(self, owner: Workload, project: Project, runtime: RuntimeName) -> None:
        """Raise Forbidden, with the ways forward, if the runtime cannot run the project."""
        if not (why := _lack(runtime, project)):
            return
        if not _lack(better := self.runtime_for_new(owner, project), project):
            way = (
                f"Or run `previewer reset {owner.name}`, which makes a new machine on {better} "
                "and keeps the present data in a checkpoint."
            )
        elif not self._is_trusted(owner):
            way = "Isolated code never gets a container, so for Docker it needs a host with KVM."
        elif not self._containers_allowed:
            way = "Or have the operator set node.allow_containers, which gives it a container."
        else:
            way = "node.allow_containers is set, and `previewer doctor` says what the node lacks."
        raise Forbidden(
            f"The service docker cannot run on {runtime}: {why}.", f"{_WITHOUT_DOCKER} {way}"
        )

    def obstacle_to_new(self, provenance: Provenance, isolated: bool) -> str | None:
        """Return why a pull request gets no preview. Each start of its machine is checked too."""
        runs_anywhere = not isolated or (self._waived and not self._containers_allowed)
        if (reason := self.domain_obstacle(provenance)) or runs_anywhere:
            return reason
        runtime = self.runtime_for(None)
        return self.obstacle_to_isolated(runtime) or policy.boundary_obstacle(
            provenance, isolated, runtime, waived=self._waived
        )

    def obstacle_to_isolated(self, runtime: RuntimeName) -> str | None:
        """Return why no isolated code at all may run on this runtime."""
        return policy.container_obstacle(runtime, trusted=False, allowed=self._containers_allowed)

    def domain_obstacle(self, provenance: Provenance) -> str | None:
        """Return why the code may not be served.

        No host is in danger, so its machine only sleeps.
        """
        return policy.domain_obstacle(provenance, self._settings)

    def obstacle(self, owner: Workload, machine: Machine) -> str | None:
        """Return why the machine's power must be cut, if it must."""
        return policy.ownership_obstacle(owner) or self._runtime_obstacle(owner, machine.runtime)

    def check(self, owner: Workload, runtime: Callable[[], RuntimeName]) -> None:
        if reason := self.domain_obstacle(owner.provenance):
            raise Forbidden(reason)
        self.check_host(owner, runtime)

    def check_host(self, owner: Workload, runtime: Callable[[], RuntimeName]) -> None:
        """Do `check` without the domain, for a machine that is only put back and not served."""
        if reason := policy.ownership_obstacle(owner) or self._runtime_obstacle(owner, runtime()):
            raise Forbidden(reason)

    def _runtime_obstacle(self, owner: Workload, runtime: RuntimeName) -> str | None:
        return self._container_obstacle(owner, runtime) or policy.boundary_obstacle(
            owner.provenance, owner.isolated, runtime, waived=self._waived
        )

    def _container_obstacle(self, owner: Workload, runtime: RuntimeName) -> str | None:
        if has(runtime, "own kernel"):  # which spares most machines a look at the database
            return None
        trusted, allowed = self._is_trusted(owner), self._containers_allowed
        return policy.container_obstacle(runtime, trusted=trusted, allowed=allowed)

    def _is_trusted(self, owner: Workload) -> bool:
        return policy.is_trusted(owner, rules_of(self._store, owner.origin))


def _lack(runtime: RuntimeName, project: Project) -> str | None:
    """Return why the runtime cannot run the project."""
    return RUNTIMES[runtime].lacks.get("docker") if "docker" in project.machine.services else None
