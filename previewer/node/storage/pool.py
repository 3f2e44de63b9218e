"""The file system that holds machines and snapshots. Copying a file on it is nearly free."""

import errno
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from previewer.common.errors import NoRoom, PreviewerError
from previewer.common.protocol import DISK_RESERVE, GIB, MIB
from previewer.node.programs import run
from previewer.node.storage import direct_io
from previewer.node.storage.files import reflink, sync

PAUSE_BELOW = 512 * MIB
PROCEED_ABOVE = 768 * MIB

_LARGEST = 4096 * GIB
_BOOKKEEPING = 64 * MIB  # for records, device state and the file system's own tables


class Pool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / "pool.xfs"
        self.root = folder / "pool"
        self.images = self.root / "images"
        self.machines = self.root / "machines"
        self.snapshots = self.root / "snapshots"
        self._partial = self.root / "partial"
        # By folder, why some of its records could not be read when it was last listed.
        self.damaged: dict[Path, dict[str, str]] = {}

    def open(self) -> None:
        """Mount the pool if need be, and drop whatever an earlier node left unfinished."""
        self.root.mkdir(exist_ok=True)
        if self.needs_loop_device():
            self._mount()
        if self._file.exists():
            self._set_direct_io()
        shutil.rmtree(self._partial, ignore_errors=True)
        for folder in (self.images, self.machines, self.snapshots, self._partial):
            folder.mkdir(exist_ok=True)

    def needs_loop_device(self) -> bool:
        nearest = next(each for each in (self._folder, *self._folder.parents) if each.exists())
        return not self.root.is_mount() and (self._file.exists() or not _can_reflink(nearest))

    def unmount(self) -> None:
        if self.root.is_mount():
            run("umount", self.root, timeout=300)

    def scratch(self) -> Path:
        """Return an unused path. Whatever is left there is deleted when the next node starts."""
        return self._partial / secrets.token_hex(8)

    def discard(self, folder: Path) -> None:
        """Remove a folder so that a crash leaves all of it or none."""
        if folder.exists():
            doomed = folder.rename(self.scratch())
            sync(folder.parent)
            shutil.rmtree(doomed)

    def free(self) -> int:
        return min(shutil.disk_usage(self.root).free, shutil.disk_usage(self._folder).free)

    def used(self) -> int:
        return shutil.disk_usage(self.root).used

    def require_room(self) -> None:
        """Raise NoRoom if less than the disk's reserve is free."""
        if (free := self.free()) < DISK_RESERVE:
            raise NoRoom(
                f"{self._folder} has {free // MIB} MiB free, and {DISK_RESERVE // MIB} MiB are "
                "reserved for running machines.",
                "Remove previews or checkpoints, or free some of that disk.",
            )

    def require_any_room(self) -> None:
        """Raise NoRoom only if the disk is full. This is for work that may use the reserve."""
        if (free := self.free()) < _BOOKKEEPING:
            raise NoRoom(
                f"The node's disk is full: {self._folder} has {free // MIB} MiB free.",
                "Remove previews or checkpoints, or free some of that disk.",
            )

    def spare(self) -> int:
        """Return how many bytes can be written before guests have to be paused."""
        return self.free() - PAUSE_BELOW

    def _mount(self) -> None:
        if not self._file.exists():
            partial = self._file.with_suffix(".partial")
            with partial.open("wb") as file:
                file.truncate(min(shutil.disk_usage(self._folder).total, _LARGEST))
            # Guests write scattered pages, and each would otherwise claim 32 blocks.
            options = ("-m", "reflink=1", "-d", "cowextsize=4", "-l", "size=64m")
            run("mkfs.xfs", "-q", *options, partial)
            sync(partial)
            partial.rename(self._file)
            sync(self._folder)
        run("mount", "-o", "loop,discard,noatime,nodev,nosuid,noexec", self._file, self.root)

    def _set_direct_io(self) -> None:
        """Use direct I/O only where it is safe. An older release may have left it on elsewhere."""
        if direct_io.is_safe(self._file):
            # Without direct I/O, the host caches every page twice. Some disks' sectors forbid it.
            with suppress(PreviewerError):
                direct_io.set_on_loop_devices(self._file, enabled=True)
        else:
            direct_io.set_on_loop_devices(self._file, enabled=False)


def _can_reflink(folder: Path) -> bool:
    with TemporaryDirectory(dir=folder) as scratch:
        original = Path(scratch, "original")
        original.write_bytes(bytes(4096))
        try:
            reflink(original, Path(scratch, "copy"))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EIO):
                raise
            return False
    return True
