"""Saving a guest's memory, which QEMU maps privately from a file that nobody writes.

Pages that the guest has only read are the file's, and clones share them. Those that it has written
are QEMU's own. A pause lasts as long as it takes to copy these aside. Comparing and writing them
happens afterwards. QEMU itself can only save all of a private mapping. Soft-dirty bits would
shorten the pause further, but not every kernel has them.
"""

import ctypes
import errno
import mmap
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_128_intdigest as fingerprint

from previewer.common.errors import Unavailable
from previewer.node import host
from previewer.node.storage.files import clone

# A block is larger than a page, so a saved file has fewer pieces and is quicker to write and read.
BLOCK = 64 * 1024

_PAGES = BLOCK // mmap.PAGESIZE
_MOST_AT_ONCE = 1024  # IOV_MAX
_ZEROS = fingerprint(bytes(BLOCK))
# Whether a page is QEMU's own, by the top byte of its entry in /proc/PID/pagemap: present or
# swapped, and not a file's.
_IS_OWN = bytes(bool(flags & 0xC0 and not flags & 0x20) for flags in range(256))
_libc = ctypes.CDLL(None, use_errno=True)
_libc.process_vm_readv.restype = ctypes.c_ssize_t


class Mapping:
    """The place of a guest's memory in its QEMU's address space."""

    def __init__(self, pids: Iterable[int], path: Path, size: int) -> None:
        line = re.compile(rf"^(\w+)-\w+ rw-(.) 0+ \S+ \d+ +{path}\b", re.MULTILINE)
        for pid in pids:
            with suppress(OSError):
                if found := line.search(Path(f"/proc/{pid}/maps").read_text()):
                    self._pid, self._address, self.size = pid, int(found[1], 16), size
                    # A machine that has run since 0.1 writes to its file.
                    self.private = found[2] == "p"
                    return
        raise _exited()

    def written(self) -> list[int]:
        """Return the offset of each block that may differ from the file."""
        if not self.private:
            return list(range(0, self.size, BLOCK))
        with Path(f"/proc/{self._pid}/pagemap").open("rb", buffering=0) as pagemap:
            first, count = self._address // mmap.PAGESIZE, self.size // mmap.PAGESIZE
            own = os.pread(pagemap.fileno(), 8 * count, 8 * first)[7::8].translate(_IS_OWN)
        if len(own) != count:
            raise _exited()
        starts = range(0, count, _PAGES)
        return [page * mmap.PAGESIZE for page in starts if own.find(1, page, page + _PAGES) >= 0]

    def read(self, offsets: list[int], buffer: mmap.mmap) -> None:
        """Copy these blocks into the buffer, one after the other."""
        start = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        for done in range(0, len(offsets), _MOST_AT_ONCE):
            batch = offsets[done : done + _MOST_AT_ONCE]
            size = len(batch) * BLOCK
            ours = _vectors([start + done * BLOCK, size])
            theirs = _vectors([n for offset in batch for n in (self._address + offset, BLOCK)])
            counts = ctypes.c_ulong(1), ctypes.c_ulong(len(batch)), ctypes.c_ulong(0)
            if _libc.process_vm_readv(self._pid, ours, counts[0], theirs, *counts[1:]) != size:
                raise _exited()


class Save:
    """A file with a guest's memory as it was at one moment."""

    def __init__(self, file: BinaryIO, fingerprints: dict[int, int]) -> None:
        self.file = file
        # The hash of each block that was written since the guest resumed, by its offset.
        self.fingerprints = fingerprints

    def next(self, path: Path, mapping: Mapping) -> "Save":
        """Return a new save at `path`, which shares this one's blocks until they are written."""
        path.unlink(missing_ok=True)
        with ExitStack() as on_failure:
            file = on_failure.enter_context(path.open("x+b", buffering=0))
            if mapping.private:
                clone(self.file, file)
                fingerprints = dict(self.fingerprints)
            else:
                file.truncate(mapping.size)
                fingerprints = dict.fromkeys(mapping.written(), _ZEROS)
            on_failure.pop_all()
        return Save(file, fingerprints)


class Copier:
    """A copier of a guest's written blocks into a save.

    With `briefly`, it uses more of the host's memory for a shorter pause.
    """

    def __init__(self, mapping: Mapping, save: Save, *, briefly: bool) -> None:
        self._mapping = mapping
        self._save = save
        self._aside: list[int] = []
        _, available = host.memory()
        spare = min(mapping.size, available // 4) if briefly else 0
        self._capacity = max(_MOST_AT_ONCE, spare // BLOCK)
        self._buffer = mmap.mmap(-1, self._capacity * BLOCK, flags=mmap.MAP_PRIVATE)
        if briefly:  # a rehearsal, so that the page faults on both sides are not part of the pause
            mapping.read(mapping.written()[: self._capacity], self._buffer)

    def copy_aside(self) -> None:
        """Copy the paused guest's written blocks to the buffer, and write those that do not fit."""
        offsets = self._mapping.written()
        for done in range(0, len(offsets), self._capacity):
            self.write()
            self._aside = offsets[done : done + self._capacity]
            self._mapping.read(self._aside, self._buffer)

    def write(self) -> None:
        """Write the buffered blocks that have changed to the save's file."""
        buffer, save = memoryview(self._buffer), self._save
        for index, offset in enumerate(self._aside):
            block = buffer[index * BLOCK : (index + 1) * BLOCK]
            if save.fingerprints.get(offset) != (new := fingerprint(block)):
                if os.pwrite(save.file.fileno(), block, offset) != BLOCK:
                    raise OSError(errno.ENOSPC, "The memory was not all written")
                save.fingerprints[offset] = new
        self._aside = []


def _vectors(numbers: list[int]) -> "ctypes.Array[ctypes.c_size_t]":
    """Return an array of `struct iovec`, from each one's address and length."""
    return (ctypes.c_size_t * len(numbers))(*numbers)


def _exited() -> Unavailable:
    return Unavailable("QEMU has exited.", "Read the machine's console.")
