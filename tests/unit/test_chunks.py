import os

import pytest

from previewer.errors import Invalid
from previewer.operate.chunks import CHUNK, Chunks


def test_a_sparse_file_comes_back_whole_and_damage_is_noticed(tmp_path):
    block = os.urandom(CHUNK)
    with (original := tmp_path / "original").open("wb") as file:
        for offset in (CHUNK, 9 * CHUNK, 20 * CHUNK + 7):
            file.seek(offset)
            file.write(block)
    stored = Chunks(tmp_path / "chunks").store(original)
    files = list(tmp_path.glob("chunks/*/*"))
    assert (len(stored.chunks), len(files)) == (4, 3)

    Chunks(tmp_path / "chunks").restore(stored, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == original.read_bytes()

    files[0].write_bytes(files[1].read_bytes())
    with pytest.raises(Invalid, match="damaged"):
        Chunks(tmp_path / "chunks").restore(stored, tmp_path / "copy")
