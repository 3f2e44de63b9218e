"""Starting, saving and resuming machines under QEMU."""

import asyncio
import hashlib
import logging
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from pathlib import Path

from previewer.errors import Unavailable
from previewer.node import host
from previewer.node.egress.interception import FAKE_NETWORK, Interception
from previewer.node.programs import run
from previewer.node.runtimes import Guest, MemoryLost
from previewer.node.runtimes.guest_operations import (
    BOOT_SECONDS,
    COURTESY_SECONDS,
    GuestOperations,
)
from previewer.node.runtimes.qemu import microvm
from previewer.node.runtimes.qemu.agent import Agent
from previewer.node.runtimes.qemu.microvm import DEVICES, DISK, INITRD, KERNEL, MEMORY
from previewer.node.runtimes.qemu.monitor import Monitor, monitor_over
from previewer.node.sandbox import Sandbox
from previewer.node.storage.files import publish, reflink, rewrite_lost_pages, sync, sync_folder
from previewer.node.tasks import Tasks
from previewer.protocol import RuntimeName

log = logging.getLogger(__name__)

_CHANNELS = ("monitor", "agent", "serial")


class Qemu:
    def __init__(self, name: RuntimeName) -> None:
        self.name = name
        number = run(microvm.QEMU, "--version").split()[3]
        self.version = f"QEMU {number}"
        self.fake_network = FAKE_NETWORK
        # microvm has no versioned machine types, and a KVM guest sees the host's processor.
        processor = host.processor()["model name"] if name == "kvm" else "emulation"
        series = ".".join(number.split(".")[:2])
        self.compatibility = f"QEMU {series} on {processor}, hardware {microvm.HARDWARE}"

    def install(self, image: Path, folder: Path) -> None:
        folder.mkdir()
        for name in (KERNEL, INITRD, DISK):
            reflink(image / name, folder / name)

    def has_memory(self, folder: Path) -> bool:
        return (folder / DEVICES).exists()

    def drop_memory(self, folder: Path) -> None:
        _invalidate_memory(folder)
        (folder / MEMORY).unlink(missing_ok=True)

    async def start(self, sandbox: Sandbox) -> Guest:
        await asyncio.to_thread(_prepare_boot, sandbox)
        async with self._launched(sandbox) as guest:
            async with guest.monitor() as monitor:
                await monitor.proceed()
            await guest.await_boot(BOOT_SECONDS)
            await guest.try_to_set_clock()
        return guest

    async def resume(self, sandbox: Sandbox) -> Guest:
        state = await asyncio.to_thread(_read_devices, sandbox, self.compatibility)
        async with self._launched(sandbox, "-incoming", "defer") as guest:
            async with guest.monitor() as monitor:
                await monitor.prepare_transfer()
                await monitor.load_devices(state)
                await asyncio.to_thread(_invalidate_memory, sandbox.folder)
                await monitor.proceed()
            await guest.try_to_set_clock()
            if guest.has_exited():
                raise MemoryLost("The guest stopped as soon as it resumed.")
        return guest

    async def adopt(self, sandbox: Sandbox) -> Guest:
        guest = await QemuGuest.attach(sandbox, self.compatibility)
        try:
            async with guest.monitor() as monitor:
                if not await monitor.has_run():  # so its network may be unfinished
                    raise Unavailable("Its boot was cut short.", "Start it again.")
                await monitor.proceed()
        except Unavailable:
            await guest.close()
            raise
        await guest.try_to_set_clock()
        return guest

    @asynccontextmanager
    async def _launched(self, sandbox: Sandbox, *extra: str) -> AsyncIterator["QemuGuest"]:
        ours, theirs = socket.socketpair()
        with ExitStack() as inherited:
            # The node listens on QEMU's behalf, so it can connect without waiting for it.
            fds = {
                name: inherited.enter_context(_listen(sandbox, name)).fileno() for name in _CHANNELS
            }
            fds["tap"] = inherited.enter_context(sandbox.network.open_tap()).fileno()
            command = microvm.command(self.name, sandbox.shape, microvm.Descriptors(**fds))
            await asyncio.to_thread(
                sandbox.spawn,
                [*command, *extra],
                readable=[KERNEL, INITRD],
                writable=[DISK, MEMORY],
                devices=[microvm.KVM_DEVICE] if self.name == "kvm" else [],
                descriptors=list(fds.values()),
                output=inherited.enter_context(theirs),
            )
            await asyncio.to_thread(sandbox.network.configure)  # while QEMU starts
            guest = await QemuGuest.attach(sandbox, self.compatibility)
        guest.output.spawn(sandbox.console.record(ours))
        try:
            yield guest
        except Exception:
            await guest.output.wait(0.2)  # for its last words
            await guest.close()
            raise


class QemuGuest(GuestOperations):
    reseeding = ("reseed",)

    def __init__(self, sandbox: Sandbox, compatibility: str, agent: Agent) -> None:
        self._sandbox = sandbox
        self._compatibility = compatibility
        self._agent = agent
        self._setting_clock = Tasks()
        self._writeback_failed = False
        self.output = Tasks()
        self._serial = self.output.spawn(sandbox.console.record(_connect(sandbox, "serial")))
        self._interception = Interception(sandbox.network, sandbox.egress)

    @classmethod
    async def attach(cls, sandbox: Sandbox, compatibility: str) -> "QemuGuest":
        # The agent stays connected: without a peer it naps, and is slow to notice the next.
        return cls(sandbox, compatibility, await Agent.over(_connect(sandbox, "agent")))

    def monitor(self) -> AbstractAsyncContextManager[Monitor]:
        return monitor_over(_connect(self._sandbox, "monitor"))

    async def capture(self, target: Path, room: int) -> float:
        """Its memory is a file already, so saving it takes no room."""
        folder = self._sandbox.folder
        target.mkdir()
        await asyncio.to_thread(_reflink_all, folder, target, KERNEL, INITRD)
        async with self._pausing() as monitor:
            paused_at = time.monotonic()
            await monitor.pause()
            state = await monitor.save_devices()
            await asyncio.gather(
                *(
                    asyncio.to_thread(reflink, folder / name, target / name)
                    for name in (MEMORY, DISK)
                )
            )
            if not self.paused:
                await monitor.proceed()
            pause = time.monotonic() - paused_at
        await asyncio.gather(asyncio.to_thread(self._seal, target, state), self.try_to_set_clock())
        return pause

    async def suspend(self, room: int) -> None:
        await self.try_to_flush(COURTESY_SECONDS)  # for a whole disk, should the memory be lost
        async with self._pausing() as monitor:
            await monitor.pause()
            state = await monitor.save_devices()
            await asyncio.to_thread(self._seal, self._sandbox.folder, state)

    async def pause(self) -> None:
        async with self.monitor() as monitor:
            await monitor.pause()
        self.paused = True

    async def proceed(self) -> None:
        await self._write_back()
        with suppress(OSError):  # the next save tries again, and reports it
            await self._mend_memory()
        async with self.monitor() as monitor:
            await monitor.proceed()
        self.paused = False
        await self.try_to_set_clock()

    async def dial(self, port: int) -> socket.socket:
        return await self._sandbox.network.dial(port)

    async def execute(self, purpose: str, command: list[str], stdin: bytes, seconds: float) -> None:
        await self._agent.run(purpose, command, stdin, seconds)

    def has_exited(self) -> bool:
        return self._serial.done()

    async def exited(self) -> None:
        await asyncio.wait([self._serial])

    async def close(self) -> None:
        await self._setting_clock.cancel()
        self._agent.close()
        await self.output.cancel()
        await self._interception.close()

    async def try_to_set_clock(self) -> None:
        """A guest that is only slow gets the time later, with nobody waiting for that."""
        await self._setting_clock.cancel()
        if not self.paused:
            self._setting_clock.spawn(self._set_clock())
            await self._setting_clock.wait(COURTESY_SECONDS)

    async def _set_clock(self) -> None:
        try:
            await self._agent.set_clock(BOOT_SECONDS)
        except Unavailable as error:
            log.warning("a guest's clock may be behind", extra={"reason": error.message})
            await asyncio.wait([self._serial], timeout=0.2)  # if QEMU has exited, it shows by then

    @asynccontextmanager
    async def _pausing(self) -> AsyncIterator[Monitor]:
        """A monitor for a pause that is kept short, and that a failure ends."""
        folder = self._sandbox.folder
        for _ in range(2):  # the second writes only what changed during the first
            await self._write_back()
        try:
            async with self.monitor() as monitor:
                await monitor.prepare_transfer()
                if self._writeback_failed:
                    await monitor.pause()
                    await self._mend_memory()
                yield monitor
        except Exception as error:
            self._writeback_failed |= isinstance(error, OSError)
            await asyncio.to_thread(_invalidate_memory, folder)
            if not self.paused:
                async with self.monitor() as monitor:
                    await monitor.proceed()
            raise

    async def _write_back(self) -> None:
        folder = self._sandbox.folder
        try:
            await asyncio.to_thread(sync, folder / DISK, folder / MEMORY)
        except OSError:  # reported only once, and perhaps long after the disk was full
            self._writeback_failed = True

    async def _mend_memory(self) -> None:
        """For a paused guest. A snapshot is of the file's blocks, and would miss what was lost."""
        if self._writeback_failed:
            await asyncio.to_thread(rewrite_lost_pages, self._sandbox.folder / MEMORY)
            self._writeback_failed = False

    def _seal(self, folder: Path, state: bytes) -> None:
        """Make the folder's memory valid, once everything that it relies on is on disk."""
        sync_folder(folder)
        header = f"{self._compatibility}\n{hashlib.sha256(state).hexdigest()}\n"
        publish(folder / DEVICES, header.encode() + state)


def _read_devices(sandbox: Sandbox, compatibility: str) -> bytes:
    saved_by, _, rest = (sandbox.folder / DEVICES).read_bytes().partition(b"\n")
    checksum, _, state = rest.partition(b"\n")
    memory = sandbox.folder / MEMORY
    whole = memory.exists() and memory.stat().st_size == sandbox.shape.memory
    if not whole or checksum != hashlib.sha256(state).hexdigest().encode():
        raise MemoryLost("The saved memory is damaged.")
    if saved_by != compatibility.encode():
        raise MemoryLost(
            f"It was saved by {saved_by.decode(errors='replace')}, and this is {compatibility}."
        )
    return state


def _invalidate_memory(folder: Path) -> None:
    """Old memory over a newer disk would corrupt it."""
    (folder / DEVICES).unlink(missing_ok=True)
    sync(folder)


def _prepare_boot(sandbox: Sandbox) -> None:
    _invalidate_memory(sandbox.folder)
    (sandbox.folder / MEMORY).unlink(missing_ok=True)
    with (sandbox.folder / MEMORY).open("xb") as memory:
        memory.truncate(sandbox.shape.memory)
    disk = sandbox.folder / DISK
    os.truncate(disk, max(sandbox.shape.disk, disk.stat().st_size))


def _reflink_all(source: Path, target: Path, *names: str) -> None:
    for name in names:
        reflink(source / name, target / name)


# Abstract sockets belong to the machine's network namespace. They have no file, and so no path
# to outgrow the 108-byte limit.
def _listen(sandbox: Sandbox, channel: str) -> socket.socket:
    listener = sandbox.network.open_socket(socket.AF_UNIX)
    listener.bind(f"\0{channel}")
    listener.listen()
    return listener


def _connect(sandbox: Sandbox, channel: str) -> socket.socket:
    connection = sandbox.network.open_socket(socket.AF_UNIX)
    if connection.connect_ex(f"\0{channel}"):
        connection.close()
        raise Unavailable("QEMU has exited.", "Read the machine's console.")
    return connection
