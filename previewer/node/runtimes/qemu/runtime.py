"""Starting, saving and resuming machines under QEMU."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from pathlib import Path

from previewer.common.errors import NoRoom, Unavailable
from previewer.common.runtimes import RuntimeName
from previewer.node import host
from previewer.node.egress.interception import FAKE_NETWORK, Interception
from previewer.node.programs import run
from previewer.node.runtimes import (
    NO_ROOM_FOR_MEMORY,
    NOT_RUNNING,
    Defect,
    Guest,
    MemoryLost,
    Runtime,
)
from previewer.node.runtimes.guest_operations import (
    BEST_EFFORT_SECONDS,
    BOOT_SECONDS,
    GuestOperations,
)
from previewer.node.runtimes.qemu import devices, kvm, microvm
from previewer.node.runtimes.qemu.agent import Agent
from previewer.node.runtimes.qemu.memory import BLOCK, Copier, Mapping, Save
from previewer.node.runtimes.qemu.microvm import DEVICES, DISK, INITRD, KERNEL, MEMORY
from previewer.node.runtimes.qemu.monitor import Monitor, monitor_over
from previewer.node.sandbox import INSIDE, Sandbox
from previewer.node.storage import direct_io
from previewer.node.storage.cache import prefetch
from previewer.node.storage.files import reflink, sync
from previewer.node.tasks import Tasks, finish_all

log = logging.getLogger(__name__)

_CHANNELS = ("monitor", "agent", "serial")


def create(name: RuntimeName) -> Runtime:
    return Qemu(name)


class Qemu:
    immutable = (KERNEL, INITRD, MEMORY)
    memory_file = MEMORY

    def __init__(self, name: RuntimeName) -> None:
        self.name = name
        number = run(microvm.QEMU, "--version").split()[3]
        self.version = f"QEMU {number}"
        self.fake_network = FAKE_NETWORK
        # microvm has no versioned machine types, and a KVM guest sees the host's processor.
        processor = host.processor()["model name"] if name == "kvm" else "emulation"
        series = ".".join(number.split(".")[:2])
        self.compatibility = f"QEMU {series} on {processor}, hardware {microvm.HARDWARE}"
        if name == "kvm":
            self.compatibility += devices.FLAGS + host.processor()["flags"]
        self.read_only = tuple(map(int, series.split("."))) >= microvm.READ_ONLY_MEMORY

    def host_obstacle(self) -> str | None:
        return kvm.device_obstacle() if self.name == "kvm" else None

    def boots(self, image: Path) -> bool:
        return self.name != "kvm" or kvm.boots(image)

    def find_defect(self, build_image: Callable[[], Path]) -> Defect | None:
        return None

    def install(self, image: Path, folder: Path) -> None:
        folder.mkdir()
        for name in (KERNEL, INITRD, DISK):
            reflink(image / name, folder / name)

    def has_memory(self, folder: Path) -> bool:
        return (folder / DEVICES).exists()

    def memory_obstacle(self, folder: Path) -> str | None:
        return devices.obstacle(folder) if self.has_memory(folder) else NOT_RUNNING

    def drop_memory(self, folder: Path) -> None:
        devices.invalidate(folder)
        (folder / MEMORY).unlink(missing_ok=True)

    async def start(self, sandbox: Sandbox) -> Guest:
        await asyncio.to_thread(_prepare_boot, sandbox)
        async with self._launched(sandbox, *microvm.booting(self.name)) as guest:
            async with guest.monitor() as monitor:
                await monitor.proceed()
            await guest.await_boot(BOOT_SECONDS)
            await guest.try_to_set_clock()
        return guest

    async def resume(self, sandbox: Sandbox) -> Guest:
        folder = sandbox.folder
        header, state = devices.read(folder, self.compatibility, sandbox.shape.memory)
        if self.name == "kvm" and not self.read_only:
            # KVM's security boundary must not depend on QEMU leaving a shared file unwritten.
            await asyncio.to_thread(_unshare, folder / MEMORY)
        asyncio.get_running_loop().run_in_executor(None, prefetch, folder / MEMORY)
        extra = microvm.incoming(header.format)
        if header.format == 1:  # its stream has the ROMs of the command that booted the machine
            extra += microvm.booting(self.name)
        async with self._launched(sandbox, *extra) as guest:
            async with guest.monitor() as monitor:
                await monitor.load_devices(state, header.format)
                await asyncio.to_thread(devices.invalidate, folder)
                await monitor.proceed()
            await guest.try_to_set_clock()
            if guest.has_exited():
                raise MemoryLost("The guest stopped as soon as it resumed.")
        return guest

    async def adopt(self, sandbox: Sandbox) -> Guest:
        direct = await asyncio.to_thread(direct_io.is_safe, sandbox.folder)
        guest = await QemuGuest.attach(sandbox, self.compatibility)
        try:
            async with guest.monitor() as monitor:
                if not await monitor.has_run():  # so its network may be unfinished
                    raise Unavailable("Its boot was cut short.", "Start it again.")
                if not direct:  # an older release may have started it with direct I/O
                    await monitor.stop_direct_io()
                await monitor.proceed()
        except Unavailable:
            await guest.close()
            raise
        await guest.try_to_set_clock()
        return guest

    @asynccontextmanager
    async def _launched(self, sandbox: Sandbox, *extra: str) -> AsyncIterator["QemuGuest"]:
        direct = await asyncio.to_thread(direct_io.is_safe, sandbox.folder)
        ours, theirs = socket.socketpair()
        with ExitStack() as inherited:
            # The node listens on QEMU's behalf, so it can connect without waiting for it.
            fds = {
                name: inherited.enter_context(_listen(sandbox, name)).fileno() for name in _CHANNELS
            }
            fds["tap"] = inherited.enter_context(sandbox.network.open_tap()).fileno()
            command = microvm.command(
                self.name,
                sandbox.shape,
                microvm.Descriptors(**fds),
                read_only=self.read_only,
                direct_io=direct,
            )
            await asyncio.to_thread(
                sandbox.spawn,
                [*command, *extra],
                readable=[KERNEL, INITRD, *([MEMORY] if self.read_only else [])],
                writable=[DISK, *([] if self.read_only else [MEMORY])],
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
            await guest.output.wait(0.2)  # so that the console has its last output
            await guest.close()
            raise


class QemuGuest(GuestOperations):
    reseeding = ("reseed",)

    def __init__(self, sandbox: Sandbox, compatibility: str, agent: Agent) -> None:
        self._sandbox = sandbox
        self._compatibility = compatibility
        self._agent = agent
        self._setting_clock = Tasks()
        # The file is held open, as the snapshot that it is in may be removed.
        self._last_save = Save((sandbox.folder / MEMORY).open("rb"), {})
        self.output = Tasks()
        self._serial = self.output.spawn(sandbox.console.record(_connect(sandbox, "serial")))
        self._interception = Interception(sandbox.network, sandbox.egress)

    @classmethod
    async def attach(cls, sandbox: Sandbox, compatibility: str) -> "QemuGuest":
        # The agent stays connected: without a peer it sleeps, and is slow to notice the next.
        return cls(sandbox, compatibility, await Agent.over(_connect(sandbox, "agent")))

    def monitor(self) -> AbstractAsyncContextManager[Monitor]:
        return monitor_over(_connect(self._sandbox, "monitor"))

    async def capture(self, target: Path, room: int) -> float:
        await asyncio.to_thread(_prepare_capture, self._sandbox.folder, target)
        return await self._save(target, room)

    async def suspend(self, room: int) -> None:
        await self._save(self._sandbox.folder, room)
        await asyncio.to_thread(prefetch, self._sandbox.folder / MEMORY)  # it is a new file

    async def pause(self) -> None:
        async with self.monitor() as monitor:
            await monitor.pause()
        self.paused = True

    async def proceed(self) -> None:
        async with self.monitor() as monitor:
            await monitor.proceed()
        self.paused = False
        await self.try_to_set_clock()

    async def rename(self, hostname: str) -> None:
        await self.try_to_set_clock()  # which drifts in a guest
        await super().rename(hostname)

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
        self._last_save.file.close()
        await self.output.cancel()
        await self._interception.close()

    async def try_to_set_clock(self) -> None:
        """Set the guest's clock, and wait briefly. A slow guest gets the time in the background."""
        await self._start_setting_clock()
        await self._setting_clock.wait(BEST_EFFORT_SECONDS)

    async def _start_setting_clock(self) -> None:
        await self._setting_clock.cancel()
        if not self.paused:
            self._setting_clock.spawn(self._set_clock())

    async def _set_clock(self) -> None:
        try:
            await self._agent.set_clock(BOOT_SECONDS)
        except Unavailable as error:
            log.warning("a guest's clock may be behind", extra={"reason": error.message})
            await asyncio.wait([self._serial], timeout=0.2)  # if QEMU has exited, it shows by then

    async def _save(self, target: Path, room: int) -> float:
        """Save the guest into `target`, and return the pause in seconds.

        After a save into another folder the guest goes on. After one into its own it stays paused.
        """
        folder, size = self._sandbox.folder, self._sandbox.shape.memory
        mapping = Mapping(self._sandbox.cgroup.members(), INSIDE / MEMORY, size)
        copying, partial = target != folder, (target / MEMORY).with_suffix(".partial")
        fits = len(await asyncio.to_thread(mapping.written)) * BLOCK <= room
        if self.paused and not (copying or fits):
            raise NoRoom(
                "The node's disk is too full for the machine to sleep without losing data.",
                "Remove previews or checkpoints, or free some of that disk.",
            )
        # The disk must be whole by itself, since a later QEMU or processor may not load the memory.
        await self.try_to_flush(BEST_EFFORT_SECONDS)
        save = await asyncio.to_thread(self._last_save.next, partial, mapping)
        try:
            copier = await asyncio.to_thread(Copier, mapping, save, briefly=copying and fits)
            await self._setting_clock.cancel()  # a message to its agent would change its memory
            async with self.monitor() as monitor:
                paused_at = time.monotonic()
                await monitor.pause()
                work = [copier.copy_aside] if fits else []
                work += [lambda: reflink(folder / DISK, target / DISK)] if copying else []
                state, *_ = await finish_all(monitor.save_devices(), *map(asyncio.to_thread, work))
                # Either answer also shows that the process whose memory was read is still QEMU.
                await (monitor.proceed() if copying and not self.paused else monitor.pause())
                pause = time.monotonic() - paused_at
            if copying:
                await self._start_setting_clock()
            await asyncio.to_thread(copier.write)
            partial.rename(target / MEMORY)
            obstacle = None if fits else NO_ROOM_FOR_MEMORY
            await asyncio.to_thread(devices.seal, target, self._compatibility, state, obstacle)
        except Exception:
            save.file.close()
            await asyncio.to_thread(devices.invalidate, folder)
            partial.unlink(missing_ok=True)
            if not self.paused:
                await self.proceed()
            raise
        self._last_save.file.close()
        self._last_save = save
        await self._setting_clock.wait(BEST_EFFORT_SECONDS if copying else 0)
        return pause


def _prepare_boot(sandbox: Sandbox) -> None:
    devices.invalidate(sandbox.folder)
    (sandbox.folder / MEMORY).unlink(missing_ok=True)
    with (sandbox.folder / MEMORY).open("xb") as memory:
        memory.truncate(sandbox.shape.memory)
    disk = sandbox.folder / DISK
    os.truncate(disk, max(sandbox.shape.disk, disk.stat().st_size))


def _prepare_capture(folder: Path, target: Path) -> None:
    target.mkdir()
    for name in (KERNEL, INITRD):
        os.link(folder / name, target / name)
    with suppress(OSError):  # QEMU's own flush, in the pause, reports it
        sync(folder / DISK)


def _unshare(path: Path) -> None:
    (own := path.with_suffix(".partial")).unlink(missing_ok=True)
    reflink(path, own)
    own.rename(path)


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
