"""The floor: the same guest and files, with nothing but QEMU, a tap and OpenSSH."""

import asyncio
import http.client
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress

from previewer.node.runtimes.qemu import microvm
from previewer.node.runtimes.qemu.monitor import monitor_over
from previewer.node.sandbox import INSIDE
from previewer.node.sandbox.network import Network
from previewer.node.storage.files import reflink_folder

START = "setsid -f bash /opt/previewer/release/processes/web &>/dev/null"
STOP = "pkill -x gunicorn; while pkill -0 -x gunicorn; do :; done"


@contextmanager
def bare_machine(bench, snapshot_id, keys):
    """Everything that can be made ready beforehand is: only `resume` and `copy` are timed."""
    pool = bench.server.state_dir / "node" / "pool"
    (snapshot,) = [each for each in bench.node.snapshots() if each.id == snapshot_id]
    key = bench.folder / "bare.key"
    key.touch(0o600)
    key.write_text(keys.client_key)
    with ExitStack() as stack:
        network = stack.enter_context(closing(Network.create()))
        tap = stack.enter_context(network.open_tap())
        network.configure()
        stack.callback(shutil.rmtree, pool / "bare")
        yield Bare(stack, snapshot, pool, network, tap, key)


class Bare:
    def __init__(self, stack, snapshot, pool, network, tap, key):
        self._stack = stack
        self._snapshot = snapshot
        self._source = pool / "snapshots" / snapshot.id / "guest"
        self._folder = pool / "bare"
        self._network = network
        self._tap = tap
        self._key = key

    def copy(self, cached=False):
        """A machine that has just gone to sleep still has its memory in the host's cache."""
        reflink_folder(self._source, self._folder)
        if cached:
            subprocess.run(["cat", self._folder / "memory"], stdout=subprocess.DEVNULL, check=True)

    def resume(self):
        fds = {"tap": self._tap.fileno()}
        for name in ("monitor", "agent", "serial"):
            listener = self._stack.enter_context(self._network.open_socket(socket.AF_UNIX))
            listener.bind(f"\0{name}")
            listener.listen()
            fds[name] = listener.fileno()
        snapshot = self._snapshot
        line = microvm.command(snapshot.runtime, snapshot.shape, microvm.Descriptors(**fds))
        line = [word.replace(str(INSIDE), str(self._folder)) for word in line]
        qemu = subprocess.Popen([*line, "-incoming", "defer"], pass_fds=fds.values())
        self._stack.enter_context(qemu)
        self._stack.callback(qemu.kill)
        asyncio.run(self._load())

    def ssh(self, script, stdin=""):
        options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"]
        options += ["KexAlgorithms=curve25519-sha256"]
        line = ["ssh", "-F/dev/null", f"-i{self._key}", *(f"-o{each}" for each in options)]
        with self._network.entered():
            subprocess.run([*line, "preview@127.0.0.1", script], input=stdin, text=True, check=True)

    def first_page(self, version=""):
        while True:
            connection = http.client.HTTPConnection("127.0.0.1", 8000)
            with closing(connection), self._network.entered(), suppress(ConnectionError):
                connection.request("GET", "/")
                if f"Shop {version}" in connection.getresponse().read().decode():
                    return
            time.sleep(0.02)

    async def _load(self):
        connection = self._network.open_socket(socket.AF_UNIX)
        connection.connect("\0monitor")
        async with monitor_over(connection) as monitor:
            await monitor.prepare_transfer()
            await monitor.load_devices((self._folder / "devices").read_bytes().split(b"\n", 2)[2])
            await monitor.proceed()
