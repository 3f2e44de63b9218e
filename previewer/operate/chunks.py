"""Files as compressed chunks named by their hash, so what many snapshots share is stored once."""

import errno
import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import zstandard
from pydantic import BaseModel

from previewer.errors import Invalid

CHUNK = 512 * 1024
_ZEROS = bytes(CHUNK)


class StoredFile(BaseModel):
    size: int
    mode: int
    # By offset. The rest is zeros.
    chunks: dict[int, str]


class Unreadable(OSError):
    """The fault is in the file that is being stored, and not in the backup's folder."""


class Chunks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._restored: dict[tuple[str, int], tuple[Path, int]] = {}

    def store(self, path: Path) -> StoredFile:
        with path.open("rb", buffering=0) as file:
            status, chunks = os.fstat(file.fileno()), {}
            for offset in _offsets_with_data(file.fileno()):
                if (data := _read(file.fileno(), offset, path)) != _ZEROS:
                    chunks[offset] = self._put(data)
        return StoredFile(size=status.st_size, mode=status.st_mode & 0o777, chunks=chunks)

    def restore(self, stored: StoredFile, path: Path) -> None:
        """Equal chunks are copied from the first, so that a reflinking disk shares them again."""
        path.unlink(missing_ok=True)
        path.touch(0o600)
        with path.open("r+b") as file:
            file.truncate(stored.size)
            device = os.fstat(file.fileno()).st_dev
            for offset, digest in stored.chunks.items():
                first, at = self._restored.setdefault((digest, device), (path, offset))
                length = min(CHUNK, stored.size - offset)
                if (first, at) == (path, offset) or not _copy(
                    first, at, file.fileno(), offset, length
                ):
                    file.seek(offset)
                    file.write(self._get(digest))
                    file.flush()
        path.chmod(stored.mode)

    def keep_only(self, digests: Collection[str]) -> None:
        for path in self._folder.glob("*/*"):
            if path.name not in digests:
                path.unlink()

    def _put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        if not (path := self._path(digest)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".partial").write_bytes(zstandard.compress(data, 1))
            path.with_suffix(".partial").rename(path)
        return digest

    def _get(self, digest: str) -> bytes:
        try:
            data = zstandard.decompress(self._path(digest).read_bytes(), CHUNK)
        except (OSError, zstandard.ZstdError):
            data = b""
        if hashlib.sha256(data).hexdigest() != digest:
            raise Invalid(f"{self._path(digest)} is missing or damaged.", "Use another copy.")
        return data

    def _path(self, digest: str) -> Path:
        return self._folder / digest[:2] / digest


def _read(descriptor: int, offset: int, path: Path) -> bytes:
    try:
        return os.pread(descriptor, CHUNK, offset)
    except OSError as error:
        raise Unreadable(error.errno, error.strerror, str(path)) from error


def _copy(source: Path, at: int, target: int, offset: int, length: int) -> bool:
    with source.open("rb") as file:
        return os.copy_file_range(file.fileno(), target, length, at, offset) == length


def _offsets_with_data(descriptor: int) -> Iterator[int]:
    offset = 0
    while True:
        try:
            offset = os.lseek(descriptor, offset, os.SEEK_DATA) // CHUNK * CHUNK
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        yield offset
        offset += CHUNK
