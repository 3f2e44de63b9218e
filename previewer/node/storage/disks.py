"""Growing a guest's disk from outside, for a guest that cannot grow it itself."""

import subprocess
from pathlib import Path

from previewer.node.host import PATH
from previewer.node.programs import run
from previewer.node.storage.files import reflink, sync


def grow(disk: Path, size: int) -> None:
    """Grow the disk's file system in a copy, since it may not survive an interrupted resize."""
    (copy := disk.with_suffix(".partial")).unlink(missing_ok=True)
    try:
        reflink(disk, copy)
        # e2fsck exits with 1 after replaying a journal. resize2fs refuses what e2fsck left broken.
        subprocess.run(
            ["e2fsck", "-fp", copy], capture_output=True, env={"PATH": PATH}, timeout=600
        )
        run("resize2fs", copy, f"{size // 1024}K", timeout=600)
        sync(copy)
        copy.rename(disk)
        sync(disk.parent)
    finally:
        copy.unlink(missing_ok=True)
