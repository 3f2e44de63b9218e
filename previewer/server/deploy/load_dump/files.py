"""Finding the dump inside a file or folder, by content and whatever its name."""

import codecs
import io
import lzma
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from . import Refused

HEAD_BYTES = 64 * 1024
MAX_LAYERS = 8
# Each is also the name of its Debian package, but for xz, which every image has.
_DECOMPRESSORS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",
    b"\xfd7zXZ\0": "xz",
    b"BZh": "bzip2",
    b"\x04\x22\x4d\x18": "lz4",
}
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# The format and the owner that pg_dump writes into the header of each member of a tar.
_POSTGRES_TAR = b"ustar\x0000postgres\0"
# macOS adds these to an archive.
_CLUTTER = re.compile(r"\._.*|__MACOSX|\.DS_Store")


@dataclass(frozen=True)
class Dump:
    form: Literal["script", "postgres archive", "sqlite file"]
    path: Path
    # A script stays compressed, since it can be larger than the disk has room for.
    decompressor: str | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            if self.decompressor is None:
                yield file
            else:
                with output_of([self.decompressor, "-dc"], file) as output:
                    yield output

    def head(self) -> bytes:
        with suppress(_Enough), self.open() as file:
            head = file.read(HEAD_BYTES)
            if len(head) == HEAD_BYTES:
                raise _Enough
        return head

    def lines(self) -> Iterator[bytes]:
        """Yield a script's lines, without a byte order mark, and with UTF-16 as UTF-8."""
        is_utf16 = self.head().startswith(_UTF16)
        with self.open() as file:
            if is_utf16:
                yield from map(str.encode, io.TextIOWrapper(file, "utf-16", newline="\n"))
            else:
                yield file.readline().removeprefix(codecs.BOM_UTF8)
                yield from file


class _Enough(Exception):
    """The end of a reader's interest in a program's output."""


@contextmanager
def output_of(command: Sequence[str | Path], stdin: IO[bytes] | None = None) -> Iterator[IO[bytes]]:
    """Yield a program's output, and refuse the dump if the program then fails."""
    if shutil.which(command[0]) is None:
        raise Refused(f'This dump needs {command[0]}. Add "{command[0]}" to machine.packages.')
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) as program:
        assert program.stdout
        try:
            yield program.stdout
        except BaseException:
            program.kill()
            raise
    if program.returncode:
        name = Path(command[0]).name
        raise Refused(f"{name} cannot read the dump, so nothing was loaded. It says why above.")


def find_dump(path: Path, workspace: Path) -> Dump:
    """Return the dump that the path holds. Whatever has to be unpacked goes into `workspace`."""
    for _ in range(MAX_LAYERS):
        if (path / "toc.dat").exists():
            return Dump("postgres archive", path)
        if path.is_dir():
            path = _only_entry(path)
            continue
        head = (dump := Dump("script", path)).head()
        if name := next((v for k, v in _DECOMPRESSORS.items() if head.startswith(k)), None):
            head = (dump := Dump("script", path, name)).head()
        if not head.strip():
            raise Refused("The dump is empty. Make it again.")
        is_text = head.startswith(_UTF16) or b"\0" not in head[:512]
        if is_text and not head.startswith((b"PGDMP", *_DECOMPRESSORS)):
            if b"\r" in head.rstrip() and b"\n" not in head:
                # All of it would be taken for its first line, which is a comment.
                raise Refused("The dump's lines end with CR alone. Save it with LF or CRLF.")
            return dump
        # Unpacked, pg_dump's own tar would lose its large objects. Any other holds a dump.
        is_postgres_tar = head.startswith(b"toc.dat\0") and head[257:274] == _POSTGRES_TAR
        is_tar = head[257:262] == b"ustar" and not is_postgres_tar
        if is_tar or (head.startswith(b"PK") and not name):
            path = _extract(dump, Path(tempfile.mkdtemp(dir=workspace)))
        elif name:
            with dump.open() as file:
                path = keep(file, workspace)
        elif is_postgres_tar or head.startswith(b"PGDMP"):
            return Dump("postgres archive", path)
        elif head.startswith(b"SQLite format 3\0"):
            return Dump("sqlite file", path)
        else:
            raise Refused(
                "The file is not a dump of PostgreSQL, MariaDB, MySQL or SQLite. "
                "Make one with pg_dump, mysqldump or sqlite3."
            )
    raise Refused(f"The dump is inside more than {MAX_LAYERS} archives and folders. Unpack it.")


def keep(stream: IO[bytes], workspace: Path) -> Path:
    """Copy a stream to a file, which can be read twice."""
    with tempfile.NamedTemporaryFile(dir=workspace, delete=False) as file:
        shutil.copyfileobj(stream, file)
    return Path(file.name)


def _extract(archive: Dump, folder: Path) -> Path:
    try:
        if archive.head().startswith(b"PK") and not archive.decompressor:
            shutil.unpack_archive(archive.path, folder, "zip")
            return folder
        with archive.open() as file, tarfile.open(fileobj=file, mode="r|") as members:
            members.extractall(folder, filter="data")
            # The decompressor fails unless the padding after the last member is read too.
            while file.read(HEAD_BYTES):
                pass
    # zipfile raises RuntimeError for a password, and for a method that it does not have.
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        shutil.ReadError,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        RuntimeError,
    ) as error:
        raise Refused(f"The archive cannot be unpacked: {error}. Make it again.") from None
    return folder


def _only_entry(folder: Path) -> Path:
    entries = sorted(each for each in folder.iterdir() if not _CLUTTER.fullmatch(each.name))
    if len(entries) != 1:
        names = ", ".join(each.name for each in entries[:10]) or "nothing"
        raise Refused(f"The folder or archive holds {names}. Give load-dump one dump.")
    return entries[0]
