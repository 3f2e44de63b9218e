"""Where a hypervisor runs: its own uid, cgroup and namespaces, with only its own files in sight."""

import os
import shlex
import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from previewer.common.errors import Unavailable
from previewer.common.protocol import Shape
from previewer.node.egress.proxy import Proxy
from previewer.node.host import PATH, bubblewrap
from previewer.node.sandbox.cgroups import HYPERVISOR_MEMORY, Allowance, Cgroup
from previewer.node.sandbox.console import Console
from previewer.node.sandbox.network import Network

FIRST_UID = 0x7000_0000  # above the ranges of people, of subuids and of systemd's containers
INSIDE = Path("/machine")
HYPERVISOR = Allowance(threads=256, extra_memory=HYPERVISOR_MEMORY, extra_cpus=1)
_ISOLATION = (
    *("--ro-bind", "/usr", "/usr"),
    *("--ro-bind-try", "/lib", "/lib"),
    *("--ro-bind-try", "/lib64", "/lib64"),
    *("--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts"),
)


def isolated() -> list[str]:
    """Return the start of a bubblewrap command with its own namespaces and a read-only /usr."""
    return [*bubblewrap(), *_ISOLATION]


def as_user(uid: int, groups: str = "") -> list[str]:
    """Return bubblewrap's last arguments, which run the command as this unprivileged user."""
    return [
        *("--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"),
        *("setpriv", f"--reuid={uid}", f"--regid={uid}", "--inh-caps=-all"),
        f"--groups={groups}" if groups else "--clear-groups",
    ]


@dataclass
class Sandbox:
    """What a runtime is given for one run of one machine."""

    folder: Path  # the runtime's own, and opaque to the rest of the node
    shape: Shape
    cgroup: Cgroup
    network: Network
    egress: Proxy
    console: Console

    @property
    def uid(self) -> int:
        """The hypervisor's uid. No two running machines share one, even under different nodes."""
        return FIRST_UID + self.network.number

    def spawn(
        self,
        command: Sequence[str],
        *,
        readable: Sequence[str],
        writable: Sequence[str],
        devices: Sequence[Path],
        descriptors: Sequence[int],
        output: socket.socket,
    ) -> None:
        """Start an unprivileged program, which sees the named files under INSIDE."""
        mounts = []
        for option, names, mode in (("--ro-bind", readable, 0o644), ("--bind", writable, 0o666)):
            for name in names:
                # Machines share some files. Only root gets into the folders, and so to the rest.
                os.chown(self.folder / name, 0, 0)
                (self.folder / name).chmod(mode)
                mounts += [option, str(self.folder / name), str(INSIDE / name)]
        for device in devices:
            mounts += ["--dev-bind", str(device), str(device)]
        groups = ",".join(str(device.stat().st_gid) for device in devices)
        confined = [
            *isolated(),
            *("--dev", "/dev"),
            *("--dir", str(INSIDE)),
            *mounts,
            *("--remount-ro", "/"),
            *as_user(self.uid, groups),
            *command,
        ]
        self.detach(confined, descriptors, output.fileno(), HYPERVISOR)

    def run_as_guest(
        self, command: Sequence[str], stdin: bytes, seconds: float
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a program under a container's limits, and return the end of its output.

        It is in the machine's network too, since the next node finds that through any member.
        """
        joins = _joining([*self.cgroup.join_files(), self.cgroup.guest / "cgroup.procs"])
        script = f'{joins}"$@" 2>&1 | tail --bytes=300'
        with self.network.entered():
            return subprocess.run(
                ["bash", "-eo", "pipefail", "-c", script, "bash", *command],
                input=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={"PATH": PATH},
                cwd="/",
                start_new_session=True,
                timeout=seconds,
            )

    def detach(
        self, command: Sequence[str], descriptors: Sequence[int], output: int, allowance: Allowance
    ) -> None:
        """Start a program in the machine's cgroup and network, where it outlives the node."""
        self.cgroup.create(self.shape, allowance)
        joins = _joining(self.cgroup.join_files())
        # The shell exits at once, so a machine is never the node's child: a new one and an adopted
        # one are alike.
        with self.network.entered():
            shell = subprocess.run(
                ["sh", "-ec", f'{joins}"$@" &', "sh", *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=descriptors,
                env={"PATH": PATH},
                cwd="/",
                start_new_session=True,
                timeout=60,
            )
        if shell.returncode:
            raise Unavailable(
                "A machine cannot join its cgroup.", "Check that /sys/fs/cgroup is writable."
            )


def _joining(files: Sequence[Path]) -> str:
    """Return the shell commands with which a shell joins these cgroups."""
    return "".join(f"echo 0 >{shlex.quote(str(file))}; " for file in files)
