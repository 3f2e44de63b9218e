"""Each runtime's way of saving memory gives a file that equals it, whatever was changed."""

import mmap
import os
import random
import shutil

import pytest

from previewer.node import host
from previewer.node.runtimes.gvisor.pages import PAGE, SavedPages
from previewer.node.runtimes.qemu import memory
from previewer.node.runtimes.qemu.memory import BLOCK, Copier, Mapping, Save


@pytest.mark.parametrize("flags", [mmap.MAP_PRIVATE, mmap.MAP_SHARED], ids=["private", "0.1"])
@pytest.mark.parametrize("available", [0, 2**40], ids=["short of memory", "roomy"])
def test_a_save_has_what_was_written_to_a_mapping(tmp_path, monkeypatch, flags, available):
    def copy(original, file):
        original.seek(0)
        shutil.copyfileobj(original, file)

    monkeypatch.setattr(memory, "clone", copy)  # this folder may have no reflinks
    monkeypatch.setattr(memory, "_MOST_AT_ONCE", 4)
    monkeypatch.setattr(host, "memory", lambda: (available, available))
    chance, size, path = random.Random(1), 64 * BLOCK, tmp_path / "memory"
    path.write_bytes(original := chance.randbytes(size))
    with path.open("r+b") as file, mmap.mmap(file.fileno(), size, flags=flags) as guest:
        mapping, save = Mapping([os.getpid()], path, size), Save(file, {})
        assert guest[:] == original and (not mapping.written() or not mapping.private)
        for round in range(4):
            for _ in range(10):
                guest[chance.randrange(size)] = chance.randrange(256)
            guest[:BLOCK] = bytes(BLOCK) if round % 2 else original[:BLOCK]
            last, save = save, save.next(tmp_path / str(round), mapping)
            last.file.close()
            copier = Copier(mapping, save, briefly=True)
            copier.copy_aside()
            paused, guest[0] = guest[:], 255 - guest[0]
            copier.write()
            assert (tmp_path / str(round)).read_bytes() == paused
        save.file.close()
    assert (path.read_bytes() == original) == mapping.private


def test_pages_that_have_moved_come_out_where_they_now_are(tmp_path):
    chance, saved = random.Random(2), SavedPages()
    pages = [chance.randbytes(PAGE) for _ in range(100)] + [bytes(PAGE)] * 20
    for round in range(20):
        start = chance.randrange(len(pages))
        pages[start : start + chance.randrange(9)] = [chance.randbytes(PAGE)] * chance.randrange(9)
        content = b"".join(pages) + b"tail"[: round % 3]
        (path := tmp_path / str(round)).write_bytes(content)
        saved.share(path, room=len(content) if round == 7 else 2**30)
        assert path.read_bytes() == content
    saved.close()
