"""Which runtime new machines get. One that is installed may still not work, so a boot decides."""

import platform
import stat
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from previewer.errors import PreviewerError
from previewer.node import host
from previewer.node.programs import run_contained
from previewer.node.runtimes import Runtime
from previewer.node.runtimes.gvisor.runsc import PROGRAM, runsc
from previewer.node.runtimes.gvisor.runtime import Gvisor
from previewer.node.runtimes.qemu import microvm
from previewer.node.runtimes.qemu.microvm import INITRD, KERNEL, KVM_DEVICE
from previewer.node.runtimes.qemu.runtime import Qemu
from previewer.node.storage.files import digest, publish
from previewer.protocol import RuntimeName

PROBE_SECONDS = 90  # nested virtualisation can be this slow
_BOOTED, _BROKEN = b"initramfs: No root filesystem", b"KVM internal error"
PREFERENCES: dict[str, tuple[RuntimeName, ...]] = {
    "auto": ("kvm", "gvisor", "emulation"),
    "microvm": ("kvm", "emulation"),
}


class Registry:
    """`wanted` is the setting `node.runtime`. Finding the default may build the image."""

    def __init__(self, wanted: str, cache_dir: Path, build_image: Callable[[], Path]) -> None:
        self._wanted = wanted
        self._cache_dir = cache_dir
        self._build_image = build_image
        self._all: dict[str, Runtime] = {
            each.name: each for each in (Qemu("kvm"), Gvisor(), Qemu("emulation"))
        }
        self.default, self.reason = self._choose()

    def of_machine(self, name: RuntimeName) -> Runtime:
        """Its own, unless the operator has given up KVM's boundary for the emulator."""
        if name == "kvm" and self._wanted == "emulation" and not KVM_DEVICE.exists():
            return self.default
        return self._all[name]

    def _choose(self) -> tuple[Runtime, str]:
        if self._wanted == "kvm" and (obstacle := _device_obstacle()):
            raise PreviewerError(
                f"KVM cannot be used: {obstacle}.", 'Fix that, or set node.runtime = "auto".'
            )
        if self._wanted not in PREFERENCES:
            return self._all[self._wanted], "node.runtime asks for it"
        reasons: list[str] = []
        *candidates, last = PREFERENCES[self._wanted]
        for name in candidates:
            if (obstacle := self._obstacle(name)) is None:
                return self._all[name], "; ".join([*reasons, f"a test boot with {name} worked"])
            reasons.append(obstacle)
        return self._all[last], "; ".join(reasons)

    def _obstacle(self, name: RuntimeName) -> str | None:
        if name == "kvm" and (obstacle := _device_obstacle()):
            return obstacle
        runtime = self._all[name]
        key = digest(platform.release(), runtime.version, runtime.compatibility)
        if not (answer := self._cache_dir / f"{name}-{key}").exists():
            boots = _kvm_boots if name == "kvm" else _gvisor_boots
            publish(answer, b"yes\n" if boots(self._build_image()) else b"no\n")
        if answer.read_text().strip() == "yes":
            return None
        return f"a test boot with {name} failed (delete {answer} to try again)"


def _device_obstacle() -> str | None:
    """Hypervisors are not root, and reach the device through its group."""
    if not KVM_DEVICE.exists():
        return f"this host has no {KVM_DEVICE}"
    device = KVM_DEVICE.stat()
    if device.st_gid == 0 or not device.st_mode & stat.S_IWGRP:
        return f"{KVM_DEVICE} is not open to a group; give it to the group kvm, with mode 660"
    return None


def _kvm_boots(image: Path) -> bool:
    """Whether the image's kernel gets as far as its first program, which asks for a disk."""
    command = [
        *("setpriv", "--pdeathsig", "TERM"),
        *("timeout", "--kill-after=5", str(PROBE_SECONDS)),
        *microvm.platform("kvm"),
        *("-m", "256M"),
        *("-kernel", str(image / KERNEL)),
        *("-initrd", str(image / INITRD)),
        *("-append", " ".join([*microvm.kernel_options("kvm"), "quiet"])),
        *("-serial", "stdio"),
    ]
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={"PATH": host.PATH},
    ) as qemu:
        assert qemu.stdout
        verdict = next((line for line in qemu.stdout if _BOOTED in line or _BROKEN in line), b"")
        qemu.terminate()
    return _BOOTED in verdict


def _gvisor_boots(image: Path) -> bool:
    with tempfile.TemporaryDirectory() as state:
        command = runsc("do", "/usr/bin/true", program=str(image / PROGRAM), state=state)
        try:
            run_contained(command, {"TMPDIR": state}, lambda _: None, minutes=1)
        except PreviewerError:
            return False
    return True
