"""The floor: the same guest and files, with nothing but the runtime, a way in and OpenSSH."""

import asyncio
import http.client
import os
import shlex
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

from previewer.node.relay import relay
from previewer.node.runtimes.gvisor import runsc
from previewer.node.runtimes.gvisor.channel import Channel
from previewer.node.runtimes.gvisor.link import Link
from previewer.node.runtimes.qemu import microvm
from previewer.node.runtimes.qemu.monitor import monitor_over
from previewer.node.runtimes.qemu.runtime import Qemu
from previewer.node.sandbox import INSIDE
from previewer.node.sandbox.network import Network
from previewer.node.storage import direct_io
from previewer.node.storage.files import reflink_folder

LOGIN = "preview@127.0.0.1"
START = "setsid -f bash /opt/previewer/release/processes/web &>/dev/null"
STOP = "pkill -x gunicorn; while pkill -0 -x gunicorn; do :; done"
# Seconds. A guest that has died must end the run, and not hang it.
PATIENCE = 60


@contextmanager
def bare_machine(bench, snapshot_id, keys):
    """Yield a snapshot's baseline machine, with all prepared but its `copy` and `resume`."""
    pool = bench.server.state_dir / "node" / "pool"
    (snapshot,) = [each for each in bench.node.snapshots() if each.id == snapshot_id]
    key = bench.folder / "bare.key"
    key.touch(0o600)
    key.write_text(keys.client_key)
    with ExitStack() as stack:
        network = stack.enter_context(closing(Network.create()))
        stack.callback(shutil.rmtree, pool / "bare")
        kind = BareGvisor if snapshot.runtime == "gvisor" else BareQemu
        yield kind(stack, snapshot, pool, network, key)


class Bare:
    def __init__(self, stack, snapshot, pool, network, key):
        self._stack = stack
        self._snapshot = snapshot
        self._source = pool / "snapshots" / snapshot.id / "guest"
        self._folder = pool / "bare"
        self._network = network
        self._key = key
        self._prepare()

    def copy(self, cached=False):
        """Copy the snapshot. With `cached`, the host caches its memory, as after a sleep."""
        reflink_folder(self._source, self._folder)
        if cached:
            subprocess.run(
                ["cat", self._folder / self.memory], stdout=subprocess.DEVNULL, check=True
            )

    def ssh(self, script, stdin=""):
        with self._network.entered():
            subprocess.run([*self._ssh(), LOGIN, script], input=stdin, text=True, check=True)

    def rsync(self, folder):
        line = ["rsync", "-a", "--exclude=.git", f"--rsh={shlex.join(self._ssh())}"]
        with self._network.entered():
            subprocess.run([*line, f"{folder}/", f"{LOGIN}:/app/"], check=True)

    def _ssh(self):
        options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"]
        options += ["KexAlgorithms=curve25519-sha256"]
        options += [f"ConnectTimeout={PATIENCE}", f"ServerAliveInterval={PATIENCE}"]
        return ["ssh", "-F/dev/null", f"-i{self._key}", *(f"-o{each}" for each in options)]

    def first_page(self, version=""):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            connection = http.client.HTTPConnection("127.0.0.1", 8000, timeout=PATIENCE)
            with closing(connection), self._network.entered(), suppress(ConnectionError):
                connection.request("GET", "/")
                if f"Shop {version}" in connection.getresponse().read().decode():
                    return
            time.sleep(0.02)
        raise TimeoutError(f"The baseline's app showed no page in {PATIENCE} s.")


class BareQemu(Bare):
    memory = microvm.MEMORY

    def _prepare(self):
        self._tap = self._stack.enter_context(self._network.open_tap())
        self._network.configure()
        self._read_only = Qemu(self._snapshot.runtime).read_only

    def resume(self):
        fds = {"tap": self._tap.fileno()}
        for name in ("monitor", "agent", "serial"):
            listener = self._stack.enter_context(self._network.open_socket(socket.AF_UNIX))
            listener.bind(f"\0{name}")
            listener.listen()
            fds[name] = listener.fileno()
        snapshot, inherited = self._snapshot, microvm.Descriptors(**fds)
        line = microvm.command(
            snapshot.runtime,
            snapshot.shape,
            inherited,
            read_only=self._read_only,
            direct_io=direct_io.is_safe(self._folder),
        )
        line = [word.replace(str(INSIDE), str(self._folder)) for word in line]
        qemu = subprocess.Popen([*line, *microvm.incoming(2)], pass_fds=fds.values())
        self._stack.enter_context(qemu)
        self._stack.callback(qemu.kill)
        self._stack.enter_context(self._explaining(qemu))
        asyncio.run(self._load())

    @contextmanager
    def _explaining(self, qemu):
        """Add QEMU's exit status and the guest's console to a failure."""
        with self._network.open_socket(socket.AF_UNIX) as serial:
            serial.connect("\0serial")
            try:
                yield
            except Exception as error:
                error.add_note(f"QEMU's exit status: {qemu.poll()}")
                with suppress(OSError):
                    console = serial.recv(1 << 16, socket.MSG_DONTWAIT)
                    error.add_note(console.decode(errors="replace"))
                raise

    async def _load(self):
        connection = self._network.open_socket(socket.AF_UNIX)
        connection.connect("\0monitor")
        async with monitor_over(connection) as monitor:
            state = (self._folder / microvm.DEVICES).read_bytes().partition(b"\n")[2]
            await monitor.load_devices(state, 2)
            await monitor.proceed()


class BareGvisor(Bare):
    """gVisor saves a guest only with its network off, so this baseline too uses the relay."""

    memory = runsc.PAGES

    def _prepare(self):
        with self._network.entered():
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            self._listeners = [socket.create_server(("127.0.0.1", port)) for port in (22, 8000)]
        for listener in self._listeners:
            self._stack.enter_context(listener).setblocking(False)

    def resume(self):
        (their_input, sink), (source, their_output) = os.pipe(), os.pipe()
        (self._folder / runsc.PROGRAM).chmod(0o755)
        pipes, direct = (their_input, their_output), direct_io.is_safe(self._folder)
        bwrap, *line = runsc.holder(self._folder, pipes, restoring=True, direct_io=direct)
        holder = subprocess.Popen(
            [bwrap, "--die-with-parent", *line],
            pass_fds=(their_input, their_output),
            stderr=subprocess.PIPE,
        )
        os.close(their_input)
        os.close(their_output)
        pipes = os.fdopen(source, "rb", 0), os.fdopen(sink, "wb", 0)
        forwarding = threading.Thread(target=asyncio.run, args=[self._forward(pipes)])
        forwarding.start()
        self._stack.enter_context(holder)
        self._stack.callback(forwarding.join)
        self._stack.callback(holder.kill)

    async def _forward(self, pipes):
        nowhere = SimpleNamespace(look_up=lambda *_: None, take=lambda ours, *_: ours.close())
        link, loop = Link(*await Channel.over(*pipes), nowhere), asyncio.get_running_loop()
        link.nudge()

        async def carry(client, port):
            with client, suppress(OSError), await link.dial(port) as guest:
                await relay(client, guest)

        async def accept(listener):
            while True:
                client, _ = await loop.sock_accept(listener)
                tasks.append(asyncio.create_task(carry(client, listener.getsockname()[1])))

        tasks = [asyncio.create_task(accept(each)) for each in self._listeners]
        await link.exited()
        await link.close()
