"""The same Debian servers under User-Mode Linux, which runs their programs on the real processor.

That is several times quicker than QEMU's emulation. gVisor does not start there, but QEMU does.
"""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager

from previewer.node.programs import run
from tests.support.debian import Debian
from tests.support.node import wait_for

MODULES = "systemd.mount-extra=none:/usr/lib/modules:hostfs:/usr/lib/uml/modules"


@contextmanager
def running_uml(folder, number, wire):
    """`wire` is two UDP ports, its own and its neighbour's."""
    debian, disk = Debian(folder, number), folder / f"disk{number}"
    run("cp", "--sparse=always", folder / "disk", disk, timeout=600)
    uplink, control = folder / f"uplink{number}", folder / f"control{number}"
    ends = f"src=127.0.0.1,dst=127.0.0.1,srcport={wire[0]},dstport={wire[1]}"
    command = [
        *("linux.uml", "mem=4G", f"ubd0={disk}", "root=/dev/ubda", "rw", f"uml_dir={folder}"),
        *("con=null", "con0=null,fd:1", "ssl=null", "selinux=0", MODULES),
        f"vec0:transport=bess,dst={uplink},mac=52:54:00:12:34:56",
        f"vec1:transport=l2tpv3,udp=1,{ends},rx_session=1,tx_session=1,mac=52:54:00:00:00:0{number}",
        *(f"systemd.hostname=debian{number}", "systemd.mask=apparmor.service"),
    ]
    slirp = ["slirp4netns", "--target-type=bess", f"--api-socket={control}", uplink]
    with (folder / f"console{number}").open("wb") as console, _running(slirp, console):
        wait_for("the uplink", uplink.exists)
        with _running(command, console) as debian.pid:
            wait_for("the uplink's control socket", control.exists, 600)
            for port, outside in debian.ports.items():
                _forward(control, outside, port)
            try:
                yield debian
            finally:
                disk.unlink()


@contextmanager
def _running(command, output):
    """The kernel has a process of this host for each of its own, all in one group."""
    options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
    guarded = ["setpriv", "--pdeathsig", "TERM", *command]
    with subprocess.Popen(guarded, start_new_session=True, **options) as process:
        try:
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _forward(control, outside, port):
    where = {"host_addr": "127.0.0.1", "host_port": outside, "guest_addr": "10.0.2.15"}
    arguments = {"proto": "tcp", "guest_port": port, **where}
    with socket.socket(socket.AF_UNIX) as slirp:
        slirp.connect(str(control))
        slirp.sendall(json.dumps({"execute": "add_hostfwd", "arguments": arguments}).encode())
        slirp.shutdown(socket.SHUT_WR)
        answer = json.load(slirp.makefile())
    assert "return" in answer, answer
