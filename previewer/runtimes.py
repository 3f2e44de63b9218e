"""The runtimes that machines run on. Imports nothing, so the CLI can use it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Capability = Literal["security boundary", "docker"]


@dataclass(frozen=True)
class RuntimeInfo:
    driver: str  # its folder in node/runtimes/
    # What it cannot do, and why.
    lacks: Mapping[Capability, str] = field(default_factory=dict)


RuntimeName = Literal["kvm", "gvisor", "emulation"]
# The best first. `auto` takes the first that boots, and the last without trying it.
RUNTIMES: dict[RuntimeName, RuntimeInfo] = {
    "kvm": RuntimeInfo("qemu"),
    "gvisor": RuntimeInfo(
        "gvisor", {"docker": "gVisor has neither the bridges nor the cgroups that Docker needs"}
    ),
    "emulation": RuntimeInfo(
        "qemu", {"security boundary": "QEMU does not treat its emulator as a security boundary"}
    ),
}
# The setting `node.runtime`.
RuntimeChoice = Literal["auto", "microvm", RuntimeName]
