"""Where backups are kept, a folder or a bucket, and opening the repository there."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from previewer.admin.backup import Say, exposed
from previewer.admin.backup.password import Password
from previewer.admin.backup.restic import RepositoryExists, Restic, WrongPassword, require_restic
from previewer.admin.backup.separation import check_apart
from previewer.common.errors import Invalid

LOCK = "backup.lock"
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


class Target:
    """The folder or S3 bucket that holds backups, with their password."""

    def __init__(self, name: str, password: Password) -> None:
        self.name = name
        self.folder = None if name.startswith("s3:") else Path(name).absolute()
        self.password = password
        if not (self.folder or all(map(os.environ.get, _CREDENTIALS))):
            hint = f"Set {' and '.join(_CREDENTIALS)}, here or in backup.environment_file."
            raise Invalid("S3 needs credentials.", hint)

    @contextmanager
    def writing(
        self, say: Say, installation: str | None = None
    ) -> Iterator[tuple[Restic, dict[str, list[str]]]]:
        """Yield the repository, made if need be, and the snapshots that previewer has there."""
        require_restic()
        with ExitStack() as stack:
            if folder := self.folder:
                check_apart(folder, self.password)
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if any(folder.iterdir()) and not (folder / LOCK).exists():
                    hint = "Give a new folder, or an earlier backup's."
                    raise Invalid(f"{folder} holds other files.", hint)
                stack.enter_context(locked(folder / LOCK, say))
            repository = exposed.current_repository(folder) if folder else None
            if self.password.is_missing and not (repository and is_made(repository)):
                self.password.make()
                say(f"Made the backups' password, in {self.password.file}")
            restic = self._restic(repository, installation)
            yield restic, _prepare(restic, repository)

    @contextmanager
    def holding(self, say: Say, *, shared: bool) -> Iterator[None]:
        """Keep backups from being made meanwhile. With `shared`, the folder may be read-only."""
        with ExitStack() as stack:
            if self.folder and (self.folder / LOCK).exists():
                stack.enter_context(locked(self.folder / LOCK, say, shared=shared))
            yield

    def open(self) -> Restic | None:
        """Return the repository that takes new backups, or None if its folder has no snapshot."""
        repository = exposed.current_repository(self.folder) if self.folder else None
        if repository and not any(repository.glob("snapshots/*")):
            return None
        return self._restic(repository)

    def _restic(self, repository: Path | None, installation: str | None = None) -> Restic:
        file = self.password.file
        if self.password.is_missing:
            raise WrongPassword(
                f"The backups in {self.name} are encrypted, and no password is given.",
                f"Put the password that they were made with into {file}. It is the file "
                "backup-password beside the configuration of the server that made them.",
            )
        location = str(repository or self.name)
        return Restic(location, self.password.read(), installation, password_file=file)


def is_made(repository: Path) -> bool:
    """Whether restic has made a repository in this folder."""
    return (repository / "config").exists() or any(repository.glob("data/*/*"))


def _prepare(restic: Restic, folder: Path | None) -> dict[str, list[str]]:
    """Make the repository, or remove its stale locks, and return its snapshots."""
    if folder and not is_made(folder):
        # An `init` that was killed leaves a key, for which the next would refuse the folder.
        shutil.rmtree(folder / "keys", ignore_errors=True)
        restic.create()
        return {}
    if not folder:
        # `init` comes first, since from 0.17 on other commands wait many minutes for a missing
        # bucket.
        try:
            restic.create()
            return {}
        except RepositoryExists:
            pass
    snapshots = restic.snapshots()
    if not folder or any(folder.glob("locks/*")):
        restic.unlock()
    return snapshots


@contextmanager
def locked(file: Path, say: Say, *, shared: bool = False) -> Iterator[None]:
    access = os.O_RDONLY if shared else os.O_RDWR | os.O_CREAT
    descriptor = os.open(file, access | os.O_NOFOLLOW, 0o600)
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another backup or recovery to end")
            fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)
