"""What a node needs from its host, and what it can learn about it."""

import os
import platform
import re
import shutil
import signal
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path

from previewer.common.errors import PreviewerError, Unsupported

# Fixed, because the PATH of a service or of sudo may lack the sbin folders.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_APPARMOR_PROFILES = Path("/sys/kernel/security/apparmor/profiles")
_PROGRAMS = {
    "bwrap": "bubblewrap",
    "ip": "iproute2",
    "losetup": "mount",
    "mke2fs": "e2fsprogs",
    "mkfs.xfs": "xfsprogs",
    "mmdebstrap": "mmdebstrap",
    "nsenter": "util-linux",
    "nft": "nftables",
    "qemu-system-x86_64": "qemu-system-x86",
    "setpriv": "util-linux",
    "unshare": "util-linux",
}


def bubblewrap() -> list[str]:
    """Return the command that starts bubblewrap, outside its AppArmor profile if it has one.

    Ubuntu 25.04 and later deny every capability to whatever /usr/bin/bwrap starts. That guards
    users' namespaces. Root uses none here, and needs capabilities to drop its own privileges.
    """
    with suppress(OSError):
        if re.search(r"^bwrap ", _APPARMOR_PROFILES.read_text(), re.MULTILINE):
            return ["aa-exec", "--profile=unconfined", "--", "bwrap"]
    return ["bwrap"]


def missing_programs() -> dict[str, str]:
    """Return each missing program, with the Debian package that has it."""
    missing = {
        program: package
        for program, package in _PROGRAMS.items()
        if not shutil.which(program, path=PATH)
    }
    if not DEBIAN_KEYRING.exists():
        missing[DEBIAN_KEYRING.name] = "debian-archive-keyring"
    return missing


def require_root() -> None:
    if os.geteuid() != 0:
        raise PreviewerError(
            "Images and machines need root, for mounts, namespaces and cgroups.",
            "Run the command with sudo.",
        )


def require_python() -> None:
    """Raise an error if this Python was built without system calls that previewer needs.

    conda's is built for an old C library, and so lacks them whatever the host has.
    """
    needed = {os: ("memfd_create", "pidfd_open", "copy_file_range"), signal: ("pidfd_send_signal",)}
    for module, names in needed.items():
        if name := next((each for each in names if not hasattr(module, each)), None):
            raise Unsupported(
                f"The Python in {sys.base_prefix} lacks {module.__name__}.{name}, as conda's does.",
                "Install previewer in a virtual environment that /usr/bin/python3 has made.",
            )


def require_support() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise Unsupported(
            f"Machines cannot run on {platform.system()} {platform.machine()}.",
            "Use an x86-64 Linux host.",
        )
    require_python()
    require_root()
    if missing := missing_programs():
        raise Unsupported(
            f"This host lacks {', '.join(missing)}.",
            f"Run: apt-get install {' '.join(sorted(set(missing.values())))}",
        )


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def processor() -> dict[str, str]:
    """Return the first processor's fields in /proc/cpuinfo."""
    return _fields(Path("/proc/cpuinfo").read_text().partition("\n\n")[0])


def memory() -> tuple[int, int]:
    """Return the host's total and available memory, in bytes."""
    fields = _fields(Path("/proc/meminfo").read_text())
    total, available = (int(fields[key].split()[0]) for key in ("MemTotal", "MemAvailable"))
    return total * 1024, available * 1024


def _fields(text: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in text.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def owns(address: IPv4Address) -> bool:
    """Whether the kernel would deliver packets for this address to the host itself."""
    get_route, new_route, destination, local = 26, 24, 1, 2  # from linux/rtnetlink.h
    route = struct.pack("BB10xHH4s", socket.AF_INET, 32, 8, destination, address.packed)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(struct.pack("IHH8x", 16 + len(route), get_route, 1) + route)
        kind, route_type = struct.unpack_from("4xH17xB", kernel.recv(4096))
    return bool(kind == new_route and route_type == local)
