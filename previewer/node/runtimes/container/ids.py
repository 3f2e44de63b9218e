"""The host's user and group ids that stand for a container's own. No two running ones share any."""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from previewer.common.errors import NoRoom
from previewer.node.sandbox import FIRST_UID

COUNT = 65536
FIRST = FIRST_UID + 2**24  # after the hypervisors' ids
RANGES = 3000  # they end below 2**31, which some programs take for a negative id
# Each byte stands for one range, and is locked by whichever of the host's containers has it.
CLAIMS = Path("/run/previewer-container-ids")


@contextmanager
def claim() -> Iterator[tuple[int, int]]:
    """Yield the first id of a free range, and a descriptor whose copies keep that range claimed."""
    descriptor = os.open(CLAIMS, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield FIRST + _lock_a_byte(descriptor) * COUNT, descriptor
    finally:
        os.close(descriptor)


def _lock_a_byte(descriptor: int) -> int:
    for offset in range(RANGES):
        with suppress(BlockingIOError):
            lock = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, offset, 1, 0)
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, lock)
            return offset
    raise NoRoom(f"This host already runs {RANGES} containers.", "Put some previews to sleep.")
