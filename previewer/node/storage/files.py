"""File operations that are cheap, or that survive a crash."""

import ctypes
import fcntl
import hashlib
import json
import mmap
import os
import time
from pathlib import Path

UNUSED_SECONDS = 14 * 24 * 3600

_CHUNK = 1024**2
_FICLONE = 0x40049409
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_libc = ctypes.CDLL(None, use_errno=True)


def digest(*inputs: object) -> str:
    """A short name for whatever is made from these inputs."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


def reflink(source: Path, target: Path) -> None:
    """Copy a file by sharing its blocks."""
    with source.open("rb") as original, target.open("xb") as copy:
        fcntl.ioctl(copy, _FICLONE, original.fileno())


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_folder(folder: Path) -> None:
    sync(*folder.iterdir(), folder)


def rewrite_lost_pages(path: Path) -> None:
    """After a failed writeback, Linux calls the cached pages clean, and never tries again.

    This writes those that differ from the disk. Nothing else may write to the file meanwhile.
    """
    with (
        path.open("r+b", buffering=0) as cached,
        os.fdopen(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", 0) as disk,
        mmap.mmap(-1, _CHUNK) as stored,  # aligned, as O_DIRECT requires
    ):
        for offset in range(0, path.stat().st_size, _CHUNK):
            length = os.preadv(disk.fileno(), [stored], offset)
            if (data := os.pread(cached.fileno(), _CHUNK, offset)) != stored[:length]:
                os.pwrite(cached.fileno(), data, offset)
        os.fsync(cached.fileno())


def publish(path: Path, content: bytes) -> None:
    """Write a file durably. After a crash it has either its old content or all of the new."""
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    sync(partial)
    partial.rename(path)
    sync(path.parent)


def exchange(one: Path, other: Path) -> None:
    """Swap two folders in one step."""
    if _libc.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(other))


def reflink_folder(source: Path, target: Path) -> None:
    target.mkdir()
    for path in source.iterdir():
        reflink(path, target / path.name)


def unused(path: Path) -> bool:
    """Whoever uses it touches it."""
    return path.stat().st_mtime < time.time() - UNUSED_SECONDS
