"""gVisor's command line and its OCI configuration, built apart from running them."""

import json
import re
from importlib.resources import files
from ipaddress import IPv4Network
from pathlib import Path

from previewer.node.host import PATH
from previewer.node.runtimes import host_mount
from previewer.node.sandbox import INSIDE, isolated

# The files in a machine's or a snapshot's folder.
PROGRAM = "runsc"
DISK = "disk"
CONFIG = "config.json"
PAGES = "pages.img"
IMAGES = ("checkpoint.img", PAGES, "pages_meta.img")
SAVED = "saved"  # IMAGES mean something only while this exists. If it has text, that says why not

# A restore fails if any connection is outside the loopback network.
FAKE_NETWORK = IPv4Network("127.18.0.0/15")
HOLDER = "previewer-gvisor"
INPUT, OUTPUT, CONSOLE = 200, 201, 202  # the holder's descriptors
CONTAINER = "guest"
# The host's ids for the guest's, so that gVisor is root only in a user namespace. They lie above
# those of people, QEMU and containers. The disk itself holds the guest's own ids.
FIRST_ID, IDS = 0x8000_0000, 0x7FFF_0000

_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL"),
    *("MKNOD", "NET_ADMIN", "NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP"),
    *("SETUID", "SYS_ADMIN", "SYS_CHROOT", "SYS_PTRACE", "SYS_RESOURCE"),
)


def runsc(
    *arguments: str, program: str = "/run/runsc", state: str = "/run/state", directfs: bool = False
) -> list[str]:
    return [
        *(program, f"--root={state}", "--ignore-cgroups", "--network=none"),
        # For the guest's own firewall. It has no network card to send anything raw through.
        "--net-raw",
        "--overlay2=none",  # files go straight to the disk
        f"--directfs={str(directfs).lower()}",
        *arguments,
    ]


def holder(folder: Path, pipes: tuple[int, int], *, restoring: bool, direct_io: bool) -> list[str]:
    """Return the command of the holder: the shell that runs gVisor and keeps its pipes open.

    gVisor's file server leaks a descriptor for each hard link, so gVisor's kernel opens files
    itself, in a user namespace. Memory that was saved with the file server resumes only with it.

    Code that exploits that kernel so gets root in the namespace, the machine's own files and 15
    more system calls. It cannot mount, run a program, open a socket or make a device.
    """
    is_mapped = "uidMappings" in json.loads((folder / CONFIG).read_bytes())["linux"]
    verb = ("restore", f"--image-path={INSIDE}") if restoring else ("run",)
    return [
        *isolated(),
        *("--dev-bind", "/dev", "/dev", "--proc", "/proc", "--ro-bind", "/sys", "/sys"),
        *("--tmpfs", "/run", "--tmpfs", "/tmp", "--bind", str(folder), str(INSIDE)),
        *host_mount.holder(HOLDER, _template("gvisor_holder.sh")),
        *(*map(str, pipes), "on" if direct_io else "off"),
        *((str(FIRST_ID), str(IDS)) if is_mapped else ("", "")),
        *runsc(*verb, "--bundle=/run", CONTAINER, directfs=is_mapped),
    ]


def configuration() -> dict[str, object]:
    channel = files("previewer.node.runtimes.gvisor").joinpath("channel.py").read_text()
    init = [_template("gvisor_init.sh"), "init", str(FAKE_NETWORK), channel, _template("relay.py")]
    capabilities = [f"CAP_{name}" for name in _CAPABILITIES]
    namespaces = ("pid", "mount", "network", "ipc", "uts", "user")
    mapping = [{"containerID": 0, "hostID": FIRST_ID, "size": IDS}]
    return {
        "ociVersion": "1.0.0",
        "root": {"path": host_mount.ROOT},
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": ["sh", "-c", *init],
            "cwd": "/",
            "env": [f"PATH={PATH}", "LANG=C.UTF-8"],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 65536, "hard": 65536}],
        },
        "mounts": [
            {"destination": path, "type": "tmpfs", "source": "tmpfs", "options": [f"mode={mode}"]}
            for path, mode in (("/run", "755"), ("/dev/shm", "1777"))
        ],
        "linux": {
            "namespaces": [{"type": each} for each in namespaces],
            "uidMappings": mapping,
            "gidMappings": mapping,
        },
    }


def find_relay(processes: str) -> list[int]:
    """Return the relay's process id, from the table of `runsc ps`, if the relay runs.

    The relay's parent is the loop in gvisor_init.sh, the oldest child of the first process.
    """
    pairs = re.findall(r"^\d+ +(\d+) +(\d+) ", processes, re.MULTILINE)
    parents = {int(pid): int(parent) for pid, parent in pairs}
    loop = min((pid for pid, parent in parents.items() if parent == 1), default=None)
    return [pid for pid, parent in parents.items() if parent == loop][:1]


def _template(name: str) -> str:
    return files("previewer.node.runtimes.gvisor").joinpath(f"guest/{name}").read_text()
