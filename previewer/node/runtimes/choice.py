"""Which runtime a host gets. /dev/kvm can open and still not run a guest, so a boot decides."""

import platform
import stat
import subprocess
from collections.abc import Callable
from pathlib import Path

from previewer.errors import PreviewerError
from previewer.node import host
from previewer.node.files import digest, publish
from previewer.node.runtimes import Runtime, microvm
from previewer.node.runtimes.microvm import INITRD, KERNEL, KVM_DEVICE
from previewer.node.runtimes.qemu import Qemu

PROBE_SECONDS = 15


def choose_runtime(
    wanted: str, cache_dir: Path, build_image: Callable[[], Path]
) -> tuple[Runtime, str]:
    """The runtime, and the reason for it."""
    if wanted == "emulation":
        return Qemu("emulation"), "node.runtime asks for it"
    kvm = Qemu("kvm")
    obstacle = _device_obstacle()
    if wanted == "kvm":
        if obstacle:
            raise PreviewerError(
                f"KVM cannot be used: {obstacle}.", 'Fix that, or set node.runtime = "auto".'
            )
        return kvm, "node.runtime asks for it"
    if KVM_DEVICE.exists():
        key = digest(platform.release(), kvm.version, kvm.compatibility)
        answer = cache_dir / f"kvm-{key}"
        if not answer.exists():
            publish(answer, b"yes\n" if _boots(build_image()) else b"no\n")
        if answer.read_text().strip() != "yes":
            obstacle = f"a test boot with KVM failed; delete {answer} to try again"
    return (Qemu("emulation"), obstacle) if obstacle else (kvm, "a test boot with KVM worked")


def _device_obstacle() -> str | None:
    """Hypervisors are not root, and reach the device through its group."""
    if not KVM_DEVICE.exists():
        return f"this host has no {KVM_DEVICE}"
    device = KVM_DEVICE.stat()
    if device.st_gid == 0 or not device.st_mode & stat.S_IWGRP:
        return f"{KVM_DEVICE} is not open to a group; give it to the group kvm, with mode 660"
    return None


def _boots(image: Path) -> bool:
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
        stderr=subprocess.DEVNULL,
        env={"PATH": host.PATH},
    ) as qemu:
        assert qemu.stdout
        booted = any(b"initramfs: No root filesystem" in line for line in qemu.stdout)
        qemu.terminate()
    return booted
