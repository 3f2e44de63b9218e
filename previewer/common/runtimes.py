"""The runtimes that machines run on. This imports only the standard library, for the CLI's sake."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

# A runtime without its "own kernel" runs only trusted code, and only where the operator allows it.
Capability = Literal[
    "security boundary",
    "own kernel",
    "saved memory",
    "docker",
    "steady clock",
    "memory limit",
    "full speed",
]


@dataclass(frozen=True)
class RuntimeInfo:
    driver: str  # its folder in node/runtimes/
    # What the runtime cannot do, and why.
    lacks: Mapping[Capability, str] = field(default_factory=dict)
    # The runtime that takes its machines over, on a host that has ceased to offer it.
    fallback: str | None = None


# The strongest runtime is first. Of those with their own kernel, `auto` takes the first that boots,
# or else the last without a test.
RUNTIMES = {
    "kvm": RuntimeInfo("qemu", fallback="emulation"),
    "gvisor": RuntimeInfo(
        "gvisor",
        {
            "docker": "gVisor has neither the bridges nor the cgroups that Docker needs",
            "steady clock": "a guest's monotonic clock goes on while it sleeps",
            "memory limit": "a guest can outgrow its size",
        },
    ),
    "emulation": RuntimeInfo(
        "qemu",
        {
            "security boundary": "QEMU does not treat its emulator as a security boundary",
            "full speed": "it is slower than KVM",
        },
    ),
    "container": RuntimeInfo(
        "container",
        {
            "security boundary": "a flaw in the host's kernel lets a guest out",
            "own kernel": "a container shares the host's kernel",
            "saved memory": "a container's processes cannot be saved, so its app starts again",
        },
    ),
}

if TYPE_CHECKING:
    RuntimeName = str
    RuntimeChoice = str
else:
    RuntimeName = Literal[*RUNTIMES]
    # The setting `node.runtime`.
    RuntimeChoice = Literal["auto", "microvm", RuntimeName]


def has(runtime: RuntimeName, capability: Capability) -> bool:
    return capability not in RUNTIMES[runtime].lacks
