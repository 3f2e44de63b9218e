"""Streams in and out of a restic repository. Each call derives the key anew, which is slow."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from previewer.common.errors import PreviewerError
from previewer.common.protocol import MIB

TAG = "previewer"
# All that restic puts into a folder. Snapshots come first, since they depend on the rest.
OWN_NAMES = ("snapshots", "keys", "config", "index", "data", "locks")
_FILE = "stream"
_ID_LENGTH = 8  # all that restic 0.14 prints of a new snapshot's id
_OVERRIDING = ("RESTIC_PASSWORD", "RESTIC_REPOSITORY", "RESTIC_KEY_HINT")

T = TypeVar("T")
SnapshotId = Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]


class _Snapshot(BaseModel):
    id: SnapshotId
    tags: list[str]


class _Summary(BaseModel):
    snapshot_id: SnapshotId


class ResticFailed(PreviewerError):
    """A failure of restic or its repository, and not of what was being stored."""


class RepositoryExists(ResticFailed):
    pass


class WrongPassword(ResticFailed):
    """A password that is missing, or is not the repository's."""


def require_restic() -> None:
    if not shutil.which("restic"):
        raise ResticFailed("Backups need restic, which is missing.", "Run: apt-get install restic")


class Restic:
    def __init__(
        self, location: str, password: str, installation: str | None = None, *, password_file: Path
    ) -> None:
        require_restic()
        # The tag of this installation's snapshots. It is a digest, since a comma in the id would
        # split the tag.
        self.owner = f"of-{hashlib.sha256((installation or '').encode()).hexdigest()[:16]}"
        self._location = location
        self._password_file = password_file
        self._environment = {
            **{name: each for name, each in os.environ.items() if not name.startswith(_OVERRIDING)},
            "RESTIC_REPOSITORY": location,
            "RESTIC_PASSWORD": os.fsdecode(password.encode()),  # the same in every locale
        }

    def create(self) -> None:
        self._run("init")

    def unlock(self) -> None:
        """Remove the locks of processes that have ended."""
        self._run("unlock")

    def snapshots(self) -> dict[str, list[str]]:
        """Return the tags of each snapshot that previewer made, by id."""
        output = self._run("snapshots", "--no-lock", "--json", "--tag", TAG)
        listed = _parse(TypeAdapter[list[_Snapshot] | None](list[_Snapshot] | None), output)
        return {each.id[:_ID_LENGTH]: each.tags for each in listed or ()}

    def store(self, tag: str, write: Callable[[IO[bytes]], None]) -> str:
        """Make a snapshot of what `write` writes, or none if it raises."""
        with TemporaryFile() as output:
            try:
                with self._running(self._backup(tag), subprocess.PIPE, output) as restic:
                    assert restic.stdin
                    write(restic.stdin)
                    restic.stdin.close()
            except ResticFailed:
                raise
            except PreviewerError:
                self.unlock()  # the killed restic has left its lock, and the caller may go on
                raise
            output.seek(0)
            return _new_id(output.read())

    def copy_from(self, source: "Restic", id: str, tag: str) -> str:
        """Store a snapshot of another repository anew, and return its id here."""

        def write(target: IO[bytes]) -> None:
            with source.read(id) as stream:
                shutil.copyfileobj(stream, target, MIB)

        return self.store(tag, write)

    def store_whole(self, tag: str, content: bytes) -> str:
        """Store the content as a snapshot, and return its id.

        The content goes through a file, since restic would take the death of a pipe's writer for
        the end.
        """
        with TemporaryFile() as file:
            file.write(content)
            file.seek(0)
            return _new_id(self._run(*self._backup(tag), stdin=file))

    @contextmanager
    def read(self, id: str) -> Iterator[IO[bytes]]:
        """Yield a snapshot's stream, which is known to be whole only once the block has ended."""
        arguments = ("dump", "--no-lock", id, f"/{_FILE}")
        with self._running(arguments, subprocess.DEVNULL, subprocess.PIPE) as restic:
            assert restic.stdout
            yield restic.stdout
            while restic.stdout.read(MIB):
                pass

    def forget(self, ids: Collection[str], *, prune: bool = True) -> None:
        if ids:
            self._run("forget", *(["--prune"] if prune else []), *ids)

    def _backup(self, tag: str) -> list[str]:
        stream = ["--stdin", "--stdin-filename", _FILE]
        return ["backup", "--json", "--force", "--tag", f"{TAG},{self.owner},{tag}", *stream]

    def _run(self, *arguments: str, stdin: int | IO[bytes] = subprocess.DEVNULL) -> bytes:
        with self._running(arguments, stdin, subprocess.PIPE) as restic:
            assert restic.stdout
            return restic.stdout.read()

    @contextmanager
    def _running(
        self, arguments: Collection[str], stdin: int | IO[bytes], stdout: int | IO[bytes]
    ) -> Iterator[subprocess.Popen[bytes]]:
        command = ["setpriv", "--pdeathsig", "KILL", "--", "restic", "--no-cache", "--quiet"]
        with TemporaryFile() as log:
            restic = subprocess.Popen(
                [*command, *arguments],
                stdin=stdin,
                stdout=stdout,
                stderr=log,
                env=self._environment,
            )
            try:
                yield restic
                restic.wait()
            except Exception as error:
                # If restic has failed first, that is the cause, and it may only now be exiting.
                with suppress(subprocess.TimeoutExpired):
                    restic.wait(1)
                if not (restic.returncode or isinstance(error, BrokenPipeError)):
                    raise
            finally:
                # restic is killed before its input is closed, or it would store a partial stream.
                restic.kill()
                restic.wait()
                for pipe in filter(None, (restic.stdin, restic.stdout)):
                    with suppress(BrokenPipeError):
                        pipe.close()
            if restic.returncode:
                log.seek(0)
                raise self._explained(log.read().decode(errors="replace"), restic.returncode)

    def _explained(self, log: str, status: int) -> ResticFailed:
        """Return the error that restic's log describes. Before 0.17, every failure has status 1."""
        if "wrong password" in log:
            return WrongPassword(
                f"The password does not open the backups in {self._location}.",
                f"Put the password that they were made with into {self._password_file}. If that "
                "has one which other backups need, keep a copy, or use another place.",
            )
        exists = "already initialized" in log or "config file already exists" in log
        kind = RepositoryExists if exists else ResticFailed
        reason = " ".join(log.split())[-600:] or f"it ended with the status {status}"
        return kind(
            f"restic failed on {self._location}: {reason}",
            "Check that place, its free space and any credentials, then try again. "
            "`restic check` finds damage.",
        )


def _new_id(output: bytes) -> str:
    summary = next((line for line in output.splitlines() if b'"snapshot_id"' in line), b"")
    return _parse(TypeAdapter(_Summary), summary).snapshot_id[:_ID_LENGTH]


def _parse(shape: TypeAdapter[T], output: bytes) -> T:
    try:
        return shape.validate_json(output)
    except ValidationError:
        raise ResticFailed(
            "restic gave an answer that previewer cannot read.",
            "Check that `restic` on the PATH is the program itself, and prints nothing else.",
        ) from None
