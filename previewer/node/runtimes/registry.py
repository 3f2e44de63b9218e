"""The choice of runtime for new machines. An installed one may not work, so a test boot decides."""

import logging
import platform
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from previewer.common.errors import Forbidden, PreviewerError, Unavailable, Unsupported
from previewer.common.runtimes import RUNTIMES, RuntimeName, has
from previewer.node.runtimes import Runtime, defects
from previewer.node.runtimes.qemu.microvm import KVM_DEVICE
from previewer.node.storage.files import digest, publish

log = logging.getLogger(__name__)

PREFERENCES: dict[str, tuple[RuntimeName, ...]] = {
    "auto": tuple(name for name in RUNTIMES if has(name, "own kernel")),
    "microvm": ("kvm", "emulation"),
}


class Registry:
    """The host's runtimes, and the default one for new machines.

    `wanted` is the setting `node.runtime`. Finding the default may build the image.
    """

    def __init__(
        self,
        wanted: str,
        cache_dir: Path,
        build_image: Callable[[], Path],
        *,
        containers_allowed: bool = False,
    ) -> None:
        self._wanted = wanted
        self._containers_allowed = containers_allowed
        self._cache_dir = cache_dir
        self._build_image = build_image
        self._all: dict[str, Runtime] = {
            name: import_module(f"{__package__}.{info.driver}.runtime").create(name)
            for name, info in RUNTIMES.items()
        }
        self.default, self.reason = self._choose()

    @property
    def on_request(self) -> list[Runtime]:
        """The runtimes besides the default that a new machine may ask for."""
        return [
            each
            for name, each in self._all.items()
            if not (has(name, "own kernel") or each is self.default or self.refusal(name))
        ]

    def for_new(self, name: RuntimeName | None) -> Runtime:
        """Return the runtime of a new machine that asks for this one, or for none."""
        for each in (self.default, *self.on_request):
            if name in (None, each.name):
                return each
        # The server asks for what the node has offered, so the node has just been reconfigured.
        raise Unavailable(f"This node makes no new machines on {name}.", "Try again.")

    def refusal(self, name: RuntimeName) -> Forbidden | None:
        """Return why this node runs no machine of a runtime that shares the host's kernel."""
        if has(name, "own kernel"):
            return None
        if not self._containers_allowed:
            return Forbidden(
                "The machine is a container, and its node does not allow those.",
                "Its operator can set node.allow_containers there.",
            )
        if obstacle := self._all[name].host_obstacle():
            return Forbidden(f"No container can run here: {obstacle}.", "Run `previewer doctor`.")
        return None

    def of_machine(self, name: RuntimeName) -> Runtime:
        """Return the runtime for a machine that was made under `name`.

        A KVM machine is emulated only if the host has no KVM and the operator chose emulation.
        """
        if name == "kvm" and self._wanted == "emulation" and not KVM_DEVICE.exists():
            return self.default
        return self._all[name]

    def _choose(self) -> tuple[Runtime, str]:
        if named := self._all.get(self._wanted):
            if obstacle := named.host_obstacle():
                raise PreviewerError(
                    f"The runtime {named.name} cannot be used: {obstacle}.",
                    'Fix that, or set node.runtime = "auto".',
                )
            self._refuse_defect(named)
            return named, "node.runtime asks for it"
        reasons: list[str] = []
        *candidates, last = PREFERENCES[self._wanted]
        for name in candidates:
            if (obstacle := self._obstacle(name)) is None:
                return self._all[name], "; ".join([*reasons, f"a test boot with {name} worked"])
            reasons.append(obstacle)
        return self._all[last], "; ".join(reasons)

    def _obstacle(self, name: RuntimeName) -> str | None:
        runtime = self._all[name]
        if obstacle := runtime.host_obstacle():
            return obstacle
        key = digest(platform.release(), runtime.version, runtime.compatibility)
        if not (answer := self._cache_dir / f"{name}-{key}").exists():
            publish(answer, b"yes\n" if runtime.boots(self._build_image()) else b"no\n")
        if answer.read_text().strip() != "yes":
            return f"a test boot with {name} failed (delete {answer} to try again)"
        try:
            defect = defects.find(runtime, self._cache_dir, self._build_image)
        except PreviewerError as error:
            log.warning("a runtime's trial gave no verdict", extra={"reason": error.message})
            return f"a trial of {name} did not finish (restart the node to try again)"
        return defect.problem if defect else None

    def _refuse_defect(self, runtime: Runtime) -> None:
        """Refuse a runtime that the operator named only if its trial shows a defect."""
        try:
            defect = defects.find(runtime, self._cache_dir, self._build_image)
        except PreviewerError as error:
            log.warning("a runtime's trial gave no verdict", extra={"reason": error.message})
            return
        if defect:
            raise Unsupported(
                f"The runtime {runtime.name} cannot be used: {defect.problem}.",
                f'{defect.remedy} Or set node.runtime = "auto".',
            )
