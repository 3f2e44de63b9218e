"""The same Debian servers under User-Mode Linux, which runs their programs on the real processor.

That is about five times quicker than QEMU's emulation. gVisor does not start there, but QEMU does.
"""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from previewer.node.programs import run
from tests.support.debian import Debian
from tests.support.node import wait_for
from tests.support.uml_kernel import kernel

# Its /proc/cpuinfo says nothing of the processor that it runs on.
DESCRIBE_PROCESSOR = """
[Unit]
ConditionVirtualization=uml
DefaultDependencies=no
Before=sysinit.target
[Service]
Type=oneshot
ExecStart=mount --bind /etc/cpuinfo /proc/cpuinfo
"""


def prepare(tree):
    (tree / "etc/cpuinfo").write_text(Path("/proc/cpuinfo").read_text())
    (tree / "etc/systemd/system/cpuinfo.service").write_text(DESCRIBE_PROCESSOR)


class Uml(Debian):
    def __init__(self, folder, number, wire):
        super().__init__(folder, number)
        self.running, self._console = ExitStack(), folder / f"console{number}"
        self._uplink, self._control = folder / f"uplink{number}", folder / f"control{number}"
        ends = f"src=127.0.0.1,dst=127.0.0.1,srcport={wire[0]},dstport={wire[1]}"
        link = f"transport=l2tpv3,udp=1,{ends},rx_session=1,tx_session=1"
        self._command = [
            *(kernel(), "mem=4G", f"ubd0={folder}/disk{number}", "root=/dev/ubda", "rw"),
            *(f"uml_dir={folder}", "con=null", "con0=null,fd:1", "ssl=null", "lsm=apparmor"),
            f"vec0:transport=bess,dst={self._uplink},mac=52:54:00:12:34:56",
            f"vec1:{link},mac=52:54:00:00:00:0{number}",
            *(f"systemd.hostname=debian{number}", "systemd.wants=cpuinfo.service"),
        ]

    def boot(self):
        for each in (self._uplink, self._control):
            each.unlink(missing_ok=True)
        self._start("slirp4netns", "--target-type=bess", "-a", self._control, self._uplink)
        wait_for("the uplink", self._uplink.exists)
        self._kernel = self._start(*self._command)
        self.pid = self._kernel.pid
        wait_for("the guest's network card", self._control.exists, 600)
        for port, outside in self.ports.items():
            self._forward(outside, port)

    def reboot(self):
        """The uplink ends with its guest, so both are started again."""
        self.run("systemctl poweroff", check=False)
        self._kernel.wait(600)
        self.running.close()
        self.boot()
        self.await_boot()

    def _start(self, *command):
        with self._console.open("ab") as console:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", *command],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )
        self.running.enter_context(process)
        self.running.callback(_kill_group, process.pid)
        return process

    def _forward(self, outside, port):
        where = {"host_addr": "127.0.0.1", "host_port": outside, "guest_addr": "10.0.2.15"}
        arguments = {"proto": "tcp", "guest_port": port, **where}
        with socket.socket(socket.AF_UNIX) as slirp:
            slirp.connect(str(self._control))
            slirp.sendall(json.dumps({"execute": "add_hostfwd", "arguments": arguments}).encode())
            slirp.shutdown(socket.SHUT_WR)
            answer = json.load(slirp.makefile())
        assert "return" in answer, answer


@contextmanager
def running_uml(folder, number, wire):
    """`wire` is two UDP ports, its own and its neighbour's."""
    debian, disk = Uml(folder, number, wire), folder / f"disk{number}"
    run("cp", "--sparse=always", folder / "disk", disk, timeout=600)
    try:
        debian.boot()
        yield debian
    finally:
        debian.running.close()
        disk.unlink()


def _kill_group(pid):
    """The kernel has a process of this host for each of its own."""
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
