"""crun's command line and its OCI configuration, built apart from running them."""

import json
from importlib.resources import files
from pathlib import Path

from previewer.common.protocol import Shape
from previewer.node.host import PATH
from previewer.node.runtimes import host_mount
from previewer.node.runtimes.container import ids, seccomp
from previewer.node.sandbox.network import GATEWAY, GUEST, GUEST_LINK, PREFIX

CRUN = "crun"
HOLDER = "previewer-container"
CONSOLE = 202  # the holder's descriptor
CONTAINER = "guest"

# They count only in the guest's own namespaces, where Docker needs nearly all that exist.
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "IPC_LOCK"),
    *("IPC_OWNER", "KILL", "LEASE", "LINUX_IMMUTABLE", "MKNOD", "NET_ADMIN", "NET_BIND_SERVICE"),
    *("NET_BROADCAST", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_ADMIN"),
    *("SYS_CHROOT", "SYS_NICE", "SYS_PTRACE", "SYS_RESOURCE"),
)
# crun gives this hook the container's state on standard input.
_HAND_OVER_LINK = rf"""ip link set {GUEST_LINK} netns "$(grep -oP '"pid": *\K\d+')" """


def crun(*arguments: str) -> list[str]:
    # The node makes the cgroups, as it does for every runtime.
    return [CRUN, "--root=/run/state", "--cgroup-manager=disabled", *arguments]


def holder(disk: Path, shape: Shape, cgroup: Path, first_id: int, *, direct_io: bool) -> list[str]:
    """Return the command of the holder: the shell that mounts the disk and runs crun."""
    return [
        *("unshare", "--mount", "--pid", "--ipc", "--uts", "--fork", "--kill-child"),
        *host_mount.holder(HOLDER, script("holder.sh")),
        *(str(disk), "on" if direct_io else "off", str(cgroup), str(first_id), str(ids.COUNT)),
        json.dumps(configuration(shape, first_id)),
        *crun("run", "--bundle=/run", CONTAINER),
    ]


def in_guest(holder_pid: int, command: list[str]) -> list[str]:
    """Return a command that runs this one as the guest's root, under the guest's filter."""
    enter = ("nsenter", "--mount", "--pid", "--root", "--wd", f"--target={holder_pid}")
    return [*enter, *crun("exec", CONTAINER, *command)]


def configuration(shape: Shape, first_id: int) -> dict[str, object]:
    capabilities = [f"CAP_{name}" for name in _CAPABILITIES]
    mapping = [{"containerID": 0, "hostID": first_id, "size": ids.COUNT}]
    half = f"size={shape.memory // 2}"  # as in a microVM
    mounts = (
        ("/proc", "proc", "nodev", "noexec"),
        ("/sys", "sysfs", "nodev", "noexec"),
        ("/sys/fs/cgroup", "cgroup", "nodev", "noexec"),
        ("/dev", "tmpfs", "mode=755", "size=1m"),
        ("/dev/pts", "devpts", "noexec", "newinstance", "ptmxmode=0666", "mode=620", "gid=5"),
        ("/dev/shm", "tmpfs", "nodev", "mode=1777", half),
        ("/run", "tmpfs", "nodev", "mode=755", half),
    )
    hook = {"path": "/bin/sh", "args": ["sh", "-c", _HAND_OVER_LINK], "env": [f"PATH={PATH}"]}
    return {
        "ociVersion": "1.0.2",
        "root": {"path": host_mount.ROOT},
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": ["sh", "-c", script("init.sh"), "init", f"{GUEST}/{PREFIX}", GATEWAY],
            "cwd": "/",
            "env": [f"PATH={PATH}", "LANG=C.UTF-8", "HOME=/root"],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": [
            {"destination": path, "type": kind, "source": kind, "options": ["nosuid", *options]}
            for path, kind, *options in mounts
        ],
        "hooks": {"createRuntime": [hook]},
        "linux": {
            "namespaces": [
                {"type": "user", "path": "/run/userns"},
                *({"type": each} for each in ("pid", "mount", "network", "ipc", "uts", "cgroup")),
            ],
            "uidMappings": mapping,
            "gidMappings": mapping,
            "seccomp": seccomp.profile(),
        },
    }


def script(name: str) -> str:
    return files("previewer.node.runtimes.container").joinpath(f"scripts/{name}").read_text()
