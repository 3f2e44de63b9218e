"""A real node process on a folder of its own, which must leave nothing behind."""

import asyncio
import copy
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import paramiko
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from previewer.common.guest import GUEST_USER, SSH_PORT
from previewer.common.protocol import Identity, NewMachine
from previewer.node.machine_cgroups import MachineCgroups
from previewer.node.sandbox.cgroups import Cgroup
from previewer.server.machines.client import NodeClient

INSTALLATION = "tests"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="A node needs root.")


def wait_for(what, look, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.02)
    return found


@contextmanager
def nearly_full(pool, left):
    """Unwritten blocks fill the loop-mounted pool, and take none of the disk under it."""
    ballast = pool / f"ballast-{left}"
    try:
        with ballast.open("wb") as file:
            # On a newer kernel, XFS refuses a single request for most of what is free.
            while (free := shutil.disk_usage(pool).free) > left:
                piece = min(free - left, free // 4)
                os.posix_fallocate(file.fileno(), ballast.stat().st_size, piece)
        yield
    finally:
        ballast.unlink()


@contextmanager
def running_node(folder, **settings):
    node = Node(folder, **settings)
    try:
        node.start()
        yield node
    finally:
        node.stop()
        node.client.close()
        purged = node.command("--purge", "--yes")
    assert purged.returncode == 0, purged.stderr
    assert "Traceback" not in node.log.read_text(), node.log.read_text()
    wait_for("the node's leftovers to go", lambda: not node.leftovers())


class Node:
    def __init__(self, folder, runtime="microvm", allow_private=(), more=()):
        # Longer than the path of a socket may be.
        self.folder = folder / ("state" + "-long" * 20) / "node"
        self.socket = folder / "node.sock"
        self.log = folder / "node.log"
        self.client = NodeClient(self.socket, installation=INSTALLATION)
        self.process = None
        self._cgroup = Cgroup.of_node(self.folder)
        self.config = config = folder / "node.toml"
        settings = {
            "state_dir": str(self.folder.parent),
            "node.socket": str(self.socket),
            "node.runtime": runtime,
            "egress.allow_private": list(allow_private),
            **dict(more),
        }
        config.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
        self._command = [sys.executable, "-m", "previewer", "node", "--config", config]

    def command(self, *options):
        return subprocess.run(
            [*self._command, *options], capture_output=True, text=True, timeout=120
        )

    def start(self):
        self.socket.unlink(missing_ok=True)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_for("the node", lambda: self.socket.exists() or self.process.poll() is not None, 800)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def machine_folder(self, id):
        return self.folder / "pool/machines" / id

    def cgroup(self, id):
        return MachineCgroups(self._cgroup, self.folder / "pool/machines")[id]

    def processes(self, id):
        return self.cgroup(id).members()

    def hypervisor(self, id):
        """QEMU, or the shell that holds the namespaces of gVisor or of a container."""
        members = self.cgroup(id).host_members()
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in members}
        return min(pid for pid, name in names.items() if name.startswith(("qemu", "bash")))

    def processor_quota(self, id):
        folders = [file.parent for file in self.cgroup(id).join_files()]
        files = [folder / name for folder in folders for name in ("cpu.max", "cpu.cfs_quota_us")]
        return next(int(each.read_text().split()[0]) / 100_000 for each in files if each.exists())

    def freeze(self, id):
        asyncio.run(self.cgroup(id).freeze_guest())

    def holders(self, namespace):
        """The processes and descriptors that keep a network namespace alive."""
        links = [
            *Path("/proc").glob("[0-9]*/ns/net"),
            *Path(f"/proc/{self.process.pid}/fd").glob("*"),
        ]
        found = []
        for link in links:
            with suppress(OSError):
                found += [link] if link.readlink() == namespace else []
        return found

    def leftovers(self):
        cgroups = [file.parent for file in (*self._cgroup.join_files(), self._cgroup.guest)]
        tables = Path("/proc/mounts").read_text() + subprocess.getoutput("losetup --list")
        return [path for path in (self.folder, self.socket, *cgroups) if path.exists()] + [
            line for line in tables.splitlines() if str(self.folder) in line
        ]


class Guest:
    """A clone with keys of its own, reached over SSH with its host key pinned."""

    def __init__(self, client, id, snapshot):
        self.id = id
        self._client = client
        host_key, self.host_key = _new_key()
        _, self.key = _new_key()
        authorized_key = f"ssh-ed25519 {self.key.get_base64()}"
        identity = Identity(hostname=id, host_key=host_key, authorized_key=authorized_key)
        self.request = NewMachine(snapshot=snapshot, identity=identity)

    def renamed(self, id):
        """Another machine with the same keys."""
        other = copy.copy(self)
        identity = self.request.identity.model_copy(update={"hostname": id})
        other.id, other.request = id, self.request.model_copy(update={"identity": identity})
        return other

    def create(self):
        return self._client.create(self.id, self.request)

    def run(self, script, user=GUEST_USER, key=None):
        with closing(paramiko.Transport(self._client.dial(self.id, SSH_PORT))) as ssh:
            ssh.connect(self.host_key, user, pkey=key or self.key)
            channel = ssh.open_session()
            channel.settimeout(120)
            channel.set_combine_stderr(True)
            channel.exec_command(script)
            output = channel.makefile().read().decode()
            assert channel.recv_exit_status() == 0, output
            return output.strip()


def _new_key():
    key = Ed25519PrivateKey.generate()
    text = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
    return text, paramiko.Ed25519Key.from_private_key(io.StringIO(text))
