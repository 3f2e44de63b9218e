"""Starting and saving machines as containers. Each start is a boot, since no memory is saved."""

import asyncio
import logging
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from previewer.common.errors import Unavailable
from previewer.common.runtimes import RuntimeName
from previewer.node.egress.interception import FAKE_NETWORK, Interception
from previewer.node.programs import run
from previewer.node.runtimes import NOT_RUNNING, READ_CONSOLE, Defect, Guest, Runtime, host_mount
from previewer.node.runtimes.container import crun, ids, support
from previewer.node.runtimes.guest_operations import BOOT_SECONDS, GuestOperations
from previewer.node.sandbox import Sandbox
from previewer.node.sandbox.cgroups import Allowance
from previewer.node.storage import direct_io
from previewer.node.storage.files import publish, reflink, sync, sync_folder
from previewer.node.tasks import Tasks

log = logging.getLogger(__name__)

# The files in a machine's or a snapshot's folder.
DISK = "disk"
SAVED = "saved"  # it exists if the machine was saved or put to sleep, and did not merely stop

# Only the cgroup bounds a container's memory, so with swap it would have no bound.
ALLOWANCE = Allowance(threads=4096, swap=False)
STOP_SECONDS = 5  # for the app before a sleep, and as much again for its services


def create(name: RuntimeName) -> Runtime:
    return Containers()


class Containers:
    name: RuntimeName = "container"
    fake_network = FAKE_NETWORK
    compatibility = "container"
    immutable = ()
    memory_file = SAVED

    @cached_property
    def version(self) -> str:
        if self.host_obstacle():  # a machine's disk can be saved even so
            return crun.CRUN
        return f"{crun.CRUN} {run(crun.CRUN, '--version').split()[2]}"

    def host_obstacle(self) -> str | None:
        return lack.problem if (lack := support.find_lack()) else None

    def boots(self, image: Path) -> bool:
        return self.host_obstacle() is None

    def find_defect(self, build_image: Callable[[], Path]) -> Defect | None:
        return None

    def install(self, image: Path, folder: Path) -> None:
        folder.mkdir()
        reflink(image / DISK, folder / DISK)

    def has_memory(self, folder: Path) -> bool:
        return (folder / SAVED).exists()

    def memory_obstacle(self, folder: Path) -> str | None:
        return None if self.has_memory(folder) else NOT_RUNNING

    def drop_memory(self, folder: Path) -> None:
        (folder / SAVED).unlink(missing_ok=True)
        sync(folder)

    async def start(self, sandbox: Sandbox) -> Guest:
        await asyncio.to_thread(self.drop_memory, sandbox.folder)
        console = await asyncio.to_thread(_launch, sandbox)
        guest = ContainerGuest(sandbox, console)
        try:
            await guest.await_boot(BOOT_SECONDS)
        except Exception:
            await guest.close()
            raise
        return guest

    resume = start

    async def adopt(self, sandbox: Sandbox) -> Guest:
        console = Path(f"/proc/{_find_holder(sandbox)}/fd/{crun.CONSOLE}").open("rb", 0)  # noqa: SIM115
        sandbox.cgroup.thaw_guest()
        return ContainerGuest(sandbox, console)


class ContainerGuest(GuestOperations):
    probe_seconds = 0.1

    def __init__(self, sandbox: Sandbox, console: BinaryIO) -> None:
        self._sandbox = sandbox
        self._output = Tasks()
        self._console = self._output.spawn(sandbox.console.record(console))
        self._interception = Interception(sandbox.network, sandbox.egress)

    async def capture(self, target: Path, room: int) -> float:
        """Copy the disk while the guest is paused, with all that the guest has written.

        The file system is not frozen as well, because a node that died then would leave it so.
        The copy replays its journal instead.
        """
        was_paused = self.paused
        target.mkdir()
        await self._sync_disk()  # so that the pause has little to write
        paused_at = time.monotonic()
        try:
            await self.pause()
            await self._sync_disk()
            await asyncio.to_thread(reflink, self._sandbox.folder / DISK, target / DISK)
        finally:
            if not was_paused:
                await self.proceed()
        pause = time.monotonic() - paused_at
        (target / SAVED).touch()
        await asyncio.to_thread(sync_folder, target)
        return pause

    async def suspend(self, room: int) -> None:
        """End the guest's app and services in good order, if they will, and sync its disk."""
        saved = self._sandbox.folder / SAVED
        await self._sync_disk()
        # From here on the next node ends the machine, and does not adopt one with no services.
        await asyncio.to_thread(publish, saved, b"")
        if not self.paused:
            command = ["sh", "-c", crun.script("shutdown.sh"), "shutdown", f"{STOP_SECONDS}000"]
            try:
                await self.execute("stop its services", command, b"", 2 * STOP_SECONDS + 2)
            except Unavailable as error:
                log.warning("going on without a guest's help", extra={"reason": error.message})
        try:
            await self.pause()
            await self._sync_disk()
        except Unavailable:
            saved.unlink()
            raise

    async def pause(self) -> None:
        await self._sandbox.cgroup.freeze_guest()
        self.paused = True

    async def proceed(self) -> None:
        self._sandbox.cgroup.thaw_guest()
        self.paused = False

    async def dial(self, port: int) -> socket.socket:
        return await self._sandbox.network.dial(port)

    async def execute(self, purpose: str, command: list[str], stdin: bytes, seconds: float) -> None:
        inside = crun.in_guest(_find_holder(self._sandbox), command)
        try:
            done = await asyncio.to_thread(self._sandbox.run_as_guest, inside, stdin, seconds)
        except subprocess.TimeoutExpired:
            raise Unavailable(
                f"The guest did not {purpose} in {seconds:g} s.", READ_CONSOLE
            ) from None
        if done.returncode:
            said = done.stdout.decode(errors="replace").strip()
            raise Unavailable(f"The guest could not {purpose}: {said}", READ_CONSOLE)

    async def try_to_flush(self, seconds: float) -> None:
        """Write the guest's caches to its disk. They are the host's, so it need not help."""
        with suppress(Unavailable):
            await self._sync_disk()

    def has_exited(self) -> bool:
        return self._console.done()

    async def exited(self) -> None:
        await asyncio.wait([self._console])

    async def close(self) -> None:
        await self._output.cancel()
        await self._interception.close()

    async def _sync_disk(self) -> None:
        await host_mount.sync_disk(self._sandbox, _find_holder(self._sandbox))


def _launch(sandbox: Sandbox) -> BinaryIO:
    """Start the holder, and return the guest's console."""
    disk = sandbox.folder / DISK
    host_mount.grow_to_shape(sandbox, disk)
    sandbox.network.add_veth()
    sandbox.network.configure()
    direct = direct_io.is_safe(sandbox.folder)
    with ids.claim() as (first_id, claim):
        cgroup = sandbox.cgroup.delegate(first_id)
        command = crun.holder(disk, sandbox.shape, cgroup, first_id, direct_io=direct)
        ours, theirs = os.pipe()
        try:
            os.fchown(theirs, first_id, first_id)  # the guest opens it again, as /dev/console
            sandbox.detach(command, [claim], theirs, ALLOWANCE)
        except Exception:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
    return os.fdopen(ours, "rb", 0)


def _find_holder(sandbox: Sandbox) -> int:
    """Return the pid of the holder, which is the first process of the machine's pid namespace."""
    for pid in sandbox.cgroup.host_members():
        with suppress(OSError):
            if re.search(r"^NSpid:.*\t1$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE):
                return pid
    raise Unavailable("The container has exited.", "Read the machine's console.")
