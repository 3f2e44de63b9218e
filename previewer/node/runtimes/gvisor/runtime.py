"""Starting, saving and resuming machines under gVisor.

gVisor's restore deadlocks on a TCP connection that was saved in the middle of its handshake, if it
meets that one before a listener (`Endpoint.Restore`). So a save first waits for handshakes to end.
One that outlasts the wait, or that the guest begins after it, can still cost the saved memory.

After four resumes with no whole minute awake between them, a connection between two of a guest's
own processes can stall for up to a minute. A program that uses epoll can also miss an event that
came during the save, and then stop answering, as gVisor's issue 13920 describes.
"""

import asyncio
import fcntl
import json
import logging
import os
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from previewer.common.errors import PreviewerError, Unavailable, Unsupported
from previewer.common.protocol import MIB
from previewer.common.runtimes import RuntimeName
from previewer.node import host
from previewer.node.programs import run, run_contained
from previewer.node.runtimes import (
    NO_ROOM_FOR_MEMORY,
    NOT_RUNNING,
    Defect,
    Guest,
    MemoryLost,
    Runtime,
    host_mount,
)
from previewer.node.runtimes.guest_operations import (
    AGENT_SECONDS,
    BEST_EFFORT_SECONDS,
    BOOT_SECONDS,
    GuestOperations,
)
from previewer.node.runtimes.gvisor import registers, runsc
from previewer.node.runtimes.gvisor.channel import Channel
from previewer.node.runtimes.gvisor.link import Link
from previewer.node.runtimes.gvisor.pages import SavedPages
from previewer.node.runtimes.gvisor.runsc import (
    CONFIG,
    CONTAINER,
    DISK,
    IMAGES,
    PAGES,
    PROGRAM,
    SAVED,
)
from previewer.node.sandbox import INSIDE, Sandbox
from previewer.node.sandbox.cgroups import HYPERVISOR_MEMORY, Allowance
from previewer.node.storage import direct_io
from previewer.node.storage.cache import prefetch
from previewer.node.storage.files import publish, reflink, sync, sync_folder
from previewer.node.tasks import Tasks

log = logging.getLogger(__name__)

# The node stops a guest that outgrows its size by HYPERVISOR_MEMORY. The kernel's own limit is
# higher by this much, so that a guest below that mark keeps a cache of its programs and files.
CACHE_MEMORY = 256 * MIB
# Each of the guest's processes has a thread on the host too.
ALLOWANCE = Allowance(threads=4096, extra_memory=HYPERVISOR_MEMORY + CACHE_MEMORY, extra_cpus=1)
OLDEST_KERNEL = (5, 12)  # the first with idmapped mounts
SAVE_SECONDS = 300
RELAY_SECONDS = 10  # for the relay's first answer after a resume
SLOWEST_LOAD = 20 * MIB  # of saved memory, each second


def create(name: RuntimeName) -> Runtime:
    return Gvisor()


class Gvisor:
    name: RuntimeName = "gvisor"
    fake_network = runsc.FAKE_NETWORK
    # A machine keeps its own copy of gVisor, so no upgrade strands its saved memory.
    version = "each machine's own runsc"
    # A change of this text makes the node boot its templates anew.
    compatibility = "gVisor with directfs, /tmp on the disk, and a relay that polls"
    immutable = (PROGRAM, *IMAGES)
    memory_file = PAGES

    def __init__(self) -> None:
        # The key is the size of a runsc, which tells its builds apart without reading it.
        self._defects: dict[int, Defect | None] = {}

    def host_obstacle(self) -> str | None:
        if host.kernel_version() < OLDEST_KERNEL:
            return f"gVisor needs Linux {'.'.join(map(str, OLDEST_KERNEL))} or later"
        return None

    def boots(self, image: Path) -> bool:
        with tempfile.TemporaryDirectory() as state:
            command = runsc.runsc("do", "/usr/bin/true", program=str(image / PROGRAM), state=state)
            try:
                run_contained(command, {"TMPDIR": state}, lambda _: None, minutes=1)
            except PreviewerError:
                return False
        return True

    def find_defect(self, build_image: Callable[[], Path]) -> Defect | None:
        return registers.find_defect(build_image() / PROGRAM)

    def install(self, image: Path, folder: Path) -> None:
        folder.mkdir()
        for name in (PROGRAM, DISK):
            reflink(image / name, folder / name)

    def has_memory(self, folder: Path) -> bool:
        return (folder / SAVED).exists()

    def memory_obstacle(self, folder: Path) -> str | None:
        return ((folder / SAVED).read_text() or None) if self.has_memory(folder) else NOT_RUNNING

    def drop_memory(self, folder: Path) -> None:
        _remove(folder, SAVED, *IMAGES)

    async def start(self, sandbox: Sandbox) -> Guest:
        await self._refuse_defect(sandbox.folder / PROGRAM)
        await asyncio.to_thread(_prepare_boot, sandbox)
        guest = await _launch(sandbox, restoring=False)
        if await guest.greet(BOOT_SECONDS):
            async with guest.closed_on_failure():
                await guest.await_boot(BOOT_SECONDS)
        return guest

    async def resume(self, sandbox: Sandbox) -> Guest:
        folder = sandbox.folder
        await self._refuse_defect(folder / PROGRAM)
        if reason := (folder / SAVED).read_text():
            raise MemoryLost(reason)
        asyncio.get_running_loop().run_in_executor(None, prefetch, folder / PAGES)
        await asyncio.to_thread(_remove, folder, SAVED)
        size = sum(image.stat().st_size for name in IMAGES if (image := folder / name).exists())
        try:
            guest = await _launch(sandbox, restoring=True)
            answered = await guest.greet(RELAY_SECONDS + size / SLOWEST_LOAD)
            if not answered and await guest.restart_relay():
                answered = await guest.greet(AGENT_SECONDS)
        except Unavailable as error:
            raise MemoryLost("gVisor refused the saved state.") from error
        if not answered:  # without its relay nothing reaches it, and a boot starts a new one
            await guest.close()
            raise MemoryLost("The guest did not answer after it resumed.")
        guest.saved_pages.start_from(folder / PAGES)
        await asyncio.to_thread(_remove, folder, *IMAGES)
        return guest

    async def adopt(self, sandbox: Sandbox) -> Guest:
        holder = _find_holder(sandbox)
        await asyncio.to_thread(_stop_unsafe_direct_io, sandbox.folder / DISK)
        ends = ((runsc.OUTPUT, "rb"), (runsc.INPUT, "wb"), (runsc.CONSOLE, "rb"))
        pipes = [Path(f"/proc/{holder}/fd/{number}").open(mode, 0) for number, mode in ends]  # noqa: SIM115
        guest = await GvisorGuest.attach(sandbox, *pipes)  # type: ignore[arg-type]
        with suppress(Unavailable):  # it fails unless the last node left it paused
            await guest.proceed()
        await guest.greet(AGENT_SECONDS)
        return guest

    async def _refuse_defect(self, program: Path) -> None:
        """Refuse to run a machine whose own runsc fails the trial, before any of its files change.

        A machine keeps gVisor when the node's default is another, or when it moves to another host.
        """
        if (build := program.stat().st_size) not in self._defects:
            try:
                self._defects[build] = await asyncio.to_thread(registers.find_defect, program)
            except PreviewerError as error:
                log.warning("gVisor's trial gave no verdict", extra={"reason": error.message})
        if defect := self._defects.get(build):
            raise Unsupported(
                f"The machine was not started, and its data is kept: {defect.problem}.",
                defect.remedy,
            )


class GvisorGuest(GuestOperations):
    # The relay answers every probe. On a slow host, repeating one would only start another sshd.
    probe_seconds = None
    settling = ("await_handshakes",)

    def __init__(self, sandbox: Sandbox, link: Link) -> None:
        self._sandbox = sandbox
        self._link = link
        self._output = Tasks()
        self.saved_pages = SavedPages()

    @classmethod
    async def attach(
        cls, sandbox: Sandbox, source: BinaryIO, sink: BinaryIO, console: BinaryIO
    ) -> "GvisorGuest":
        guest = cls(sandbox, Link(*await Channel.over(source, sink), sandbox.egress))
        guest._output.spawn(sandbox.console.record(console))
        return guest

    @asynccontextmanager
    async def closed_on_failure(self) -> AsyncIterator[None]:
        try:
            yield
        except Unavailable:
            await self._output.wait(0.2)  # so that the console has its last output
            await self.close()
            raise

    async def greet(self, seconds: float) -> bool:
        """Whether the guest's relay answers in time. Only a guest that has stopped is an error."""
        async with self.closed_on_failure():
            return await self._link.greet(seconds)

    async def restart_relay(self) -> bool:
        """Kill the relay, which the guest then starts anew. Return False if gVisor itself hangs.

        Memory from before 0.3 has a relay that uses epoll, which can hang after a restore.
        """
        log.warning("restarting a guest's relay")
        try:
            processes = await self._inside(*runsc.runsc("ps", CONTAINER), seconds=AGENT_SECONDS)
            for pid in runsc.find_relay(processes):
                await self._inside(*runsc.runsc("kill", f"--pid={pid}", CONTAINER, "KILL"))
        except Unavailable:
            return False
        return True

    async def capture(self, target: Path, room: int) -> float:
        folder, was_paused = self._sandbox.folder, self.paused
        target.mkdir()
        os.link(folder / PROGRAM, target / PROGRAM)
        reflink(folder / CONFIG, target / CONFIG)
        # After a flush, the pause has little to write.
        await self.try_to_flush(BEST_EFFORT_SECONDS)
        async with self._holding_dials():
            paused_at = time.monotonic()
            try:
                obstacle = await self._save(room)
                await asyncio.to_thread(reflink, folder / DISK, target / DISK)
            finally:
                if not was_paused:
                    await self._resume()
        pause = time.monotonic() - paused_at
        for name in () if obstacle else IMAGES:
            (folder / name).rename(target / name)
        await asyncio.to_thread(self._seal, target, obstacle, room)
        return pause

    async def suspend(self, room: int) -> None:
        was_paused = self.paused
        await self.try_to_flush(BEST_EFFORT_SECONDS)  # for a whole disk, should the memory be lost
        try:
            async with self._holding_dials():
                obstacle = await self._save(room)
            await asyncio.to_thread(self._seal, self._sandbox.folder, obstacle, room)
        except Exception:
            await asyncio.to_thread(_remove, self._sandbox.folder, SAVED, *IMAGES)
            if not was_paused:
                await self._resume()
            raise
        await asyncio.to_thread(prefetch, self._sandbox.folder / PAGES)  # it is a new file

    async def pause(self) -> None:
        if not self.paused:
            await self._inside(*runsc.runsc("pause", CONTAINER))
            self.paused = True

    async def proceed(self) -> None:
        await self._sync_disk()
        await self._resume()

    async def dial(self, port: int) -> socket.socket:
        return await self._link.dial(port)

    async def execute(self, purpose: str, command: list[str], stdin: bytes, seconds: float) -> None:
        await self._link.run(purpose, command, stdin, seconds)
        await self._sync_disk()

    def has_exited(self) -> bool:
        return self._link.has_exited()

    async def exited(self) -> None:
        await self._link.exited()

    async def close(self) -> None:
        await self._link.close()
        await self._output.cancel()
        self.saved_pages.close()

    def _holding_dials(self) -> AbstractAsyncContextManager[None]:
        return self._link.holding_dials(0 if self.paused else BEST_EFFORT_SECONDS)

    async def _resume(self) -> None:
        if self._sandbox.cgroup.members():
            await self._inside(*runsc.runsc("resume", CONTAINER))
            self.paused = False
            self._link.nudge()

    async def _save(self, room: int) -> str:
        """Pause the guest and sync its disk. Write its memory too, or say why that cannot be."""
        await asyncio.to_thread(_remove, self._sandbox.folder, *IMAGES)
        await self.pause()
        if self._sandbox.cgroup.resident_memory() > room:
            obstacle = NO_ROOM_FOR_MEMORY
        else:
            obstacle = await self._checkpoint()
        await self._sync_disk()
        return obstacle

    def _seal(self, folder: Path, obstacle: str, room: int) -> None:
        try:
            if not obstacle:
                self.saved_pages.share(folder / PAGES, room)
            sync_folder(folder)
        except OSError:
            self.saved_pages.close()  # what it holds may not have reached the disk
            raise
        publish(folder / SAVED, obstacle.encode())

    async def _checkpoint(self) -> str:
        options = (f"--image-path={INSIDE}", "--compression=none", "--leave-running")
        try:
            await self._inside(*runsc.runsc("checkpoint", *options, CONTAINER))
        except Unavailable as error:
            await asyncio.to_thread(_remove, self._sandbox.folder, *IMAGES)
            if "deleted and invalidated" in error.message:
                return "gVisor cannot save memory while a deleted file outside $TMPDIR is open."
            log.warning("a guest's memory cannot be saved", extra={"reason": error.message})
            return "gVisor could not save its memory. The node's log says why."
        return ""

    async def _sync_disk(self) -> None:
        await host_mount.sync_disk(self._sandbox, _find_holder(self._sandbox))

    async def _inside(self, *command: str, seconds: float = SAVE_SECONDS) -> str:
        enter = ("nsenter", "--mount", "--pid", "--root", f"--target={_find_holder(self._sandbox)}")
        try:
            return await asyncio.to_thread(run, *enter, "--wd", *command, timeout=seconds)
        except PreviewerError as error:
            raise Unavailable(f"gVisor failed: {error.message[:500]}", "Try again.") from error


async def _launch(sandbox: Sandbox, *, restoring: bool) -> GvisorGuest:
    (their_input, sink), (source, their_output), (console, their_console) = (
        os.pipe() for _ in range(3)
    )
    for pipe in (sink, source):  # a stream's whole window fits, so neither end waits for the other
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, MIB)
    guest = await GvisorGuest.attach(
        sandbox, os.fdopen(source, "rb", 0), os.fdopen(sink, "wb", 0), os.fdopen(console, "rb", 0)
    )
    pipes = their_input, their_output
    try:
        (sandbox.folder / PROGRAM).chmod(0o755)  # a reflink has no mode of its own
        direct = await asyncio.to_thread(direct_io.is_safe, sandbox.folder)
        command = runsc.holder(sandbox.folder, pipes, restoring=restoring, direct_io=direct)
        await asyncio.to_thread(sandbox.detach, command, pipes, their_console, ALLOWANCE)
    except Exception:
        await guest.close()
        raise
    finally:
        for descriptor in (*pipes, their_console):
            os.close(descriptor)
    return guest


def _find_holder(sandbox: Sandbox) -> int:
    """Return the pid of the holder, which is the first process of the machine's pid namespace."""
    for pid in sandbox.cgroup.members():
        with suppress(OSError):
            is_first = "\t1\nNSpgid" in Path(f"/proc/{pid}/status").read_text()
            if is_first and Path(f"/proc/{pid}/comm").read_text() == "bash\n":
                return pid
    raise Unavailable("gVisor has exited.", "Read the machine's console.")


def _stop_unsafe_direct_io(disk: Path) -> None:
    """Turn off the direct I/O with which an older release may have started the machine."""
    if not direct_io.is_safe(disk.parent):
        try:
            direct_io.set_on_loop_devices(disk, enabled=False)
        except PreviewerError as error:
            raise Unavailable(error.message, "Start the machine again.") from error


def _prepare_boot(sandbox: Sandbox) -> None:
    folder = sandbox.folder
    _remove(folder, SAVED, *IMAGES)
    (folder / CONFIG).write_text(json.dumps(runsc.configuration()))
    host_mount.grow_to_shape(sandbox, folder / DISK)


def _remove(folder: Path, *names: str) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
    sync(folder)
