"""A guest's disk that the host mounts, as it does for gVisor and for containers.

The mount belongs to the machine's *holder*: a shell that is the first process of the machine's
namespaces, and that runs the runtime's program.

One file gives a size limit and reflinked snapshots. Mounting it is safe, since the guest reaches it
only through system calls and never has its blocks to forge.
"""

import asyncio
from importlib.resources import files
from pathlib import Path

from previewer.common.errors import PreviewerError, Unavailable
from previewer.node.programs import run
from previewer.node.sandbox import Sandbox
from previewer.node.storage import disks

ROOT = "/run/root"  # the mount, under the holder's own root
SYNC_SECONDS = 300


def holder(name: str, script: str) -> list[str]:
    """Return the start of a command that runs the script, with the functions of mount.sh."""
    shell, perl = (files(__name__).joinpath(each).read_text() for each in ("mount.sh", "mount.pl"))
    return ["bash", "-c", shell + script, name, perl]


def grow_to_shape(sandbox: Sandbox, disk: Path) -> None:
    """Grow an unmounted disk to the machine's size. A failure is only noted on the console."""
    if disk.stat().st_size < sandbox.shape.disk:
        try:
            disks.grow(disk, sandbox.shape.disk)
        except PreviewerError as error:
            message = f"previewer: the disk stays as it was. {error.message}\n"
            sandbox.console.write(message.encode())


async def sync_disk(sandbox: Sandbox, holder_pid: int) -> None:
    """Sync the guest's disk, and kill the guest if that fails.

    The host's kernel drops a write that fails, so the guest must not run on after one.
    """
    root = f"/proc/{holder_pid}/root{ROOT}"
    try:
        await asyncio.to_thread(run, "sync", "--file-system", root, timeout=SYNC_SECONDS)
    except PreviewerError as error:
        await sandbox.cgroup.kill()
        raise Unavailable(
            f"The machine was stopped, as its disk cannot be written. {error.message}",
            "Check the node's free disk. The next start boots it with all that was synced.",
        ) from error
