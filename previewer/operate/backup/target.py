"""Where a backup is kept, a folder or a bucket, and the password that opens it."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from previewer.config.files import MAX_SECRET
from previewer.errors import Invalid
from previewer.operate.backup import Say
from previewer.operate.backup.restic import RepositoryExists, Restic, require_restic
from previewer.store.keyfile import read_key

LOCK = "backup.lock"
PASSWORD = "password"
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


class Target:
    def __init__(self, name: str, password_file: Path | None) -> None:
        self.name = name
        self.folder = None if name.startswith("s3:") else Path(name).absolute()
        self._password_file = password_file
        if not (self.folder or password_file):
            raise Invalid("A backup in S3 needs a password.", "Set backup.password_file.")
        if not (self.folder or all(map(os.environ.get, _CREDENTIALS))):
            raise Invalid("S3 needs credentials.", f"Set {' and '.join(_CREDENTIALS)}.")

    @contextmanager
    def writing(
        self, say: Say, installation: str | None = None
    ) -> Iterator[tuple[Restic, dict[str, list[str]]]]:
        """The repository, which is made if need be, and the snapshots that previewer has there."""
        require_restic()
        password = read_password(self._password_file) if self._password_file else ""
        with ExitStack() as stack:
            if folder := self.folder:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if any(folder.iterdir()) and not (folder / LOCK).exists():
                    hint = "Give a new folder, or an earlier backup's."
                    raise Invalid(f"{folder} holds other files.", hint)
                stack.enter_context(locked(folder / LOCK, say))
                password = self._password_for(folder, password)
            restic = Restic(str(folder or self.name), password, installation)
            yield restic, self._prepare(restic)

    @contextmanager
    def reading(self, say: Say) -> Iterator[Restic | None]:
        """None for a folder in which restic has stored nothing. It may be read-only."""
        with ExitStack() as stack:
            file = self._password_file
            if folder := self.folder:
                if (folder / LOCK).exists():
                    stack.enter_context(locked(folder / LOCK, say, shared=True))
                if not any(folder.glob("snapshots/*")):
                    yield None
                    return
                file = folder / PASSWORD if (folder / PASSWORD).exists() else file
            if file is None:
                raise self._needs_password()
            yield Restic(str(folder or self.name), read_password(file))

    def _password_for(self, folder: Path, given: str) -> str:
        own = folder / PASSWORD
        if given and own.exists():
            raise Invalid(
                f"{folder} holds its own password, so backup.password_file cannot protect it.",
                "Back up to a new folder, and then delete this one.",
            )
        if given:
            return given
        if not (folder / "config").exists():
            with suppress(PermissionError):  # not every file system has modes
                folder.chmod(0o700)
            read_key(own, lambda: secrets.token_hex(32))
        elif not own.exists():
            raise self._needs_password()
        return read_password(own)

    def _prepare(self, restic: Restic) -> dict[str, list[str]]:
        folder = self.folder
        if folder and not ((folder / "config").exists() or any(folder.glob("data/*/*"))):
            # An `init` that was killed leaves a key, for which the next would refuse the folder.
            shutil.rmtree(folder / "keys", ignore_errors=True)
            restic.create()
            return {}
        if not folder:
            # First, since from 0.17 on any other command waits many minutes for a missing bucket.
            try:
                restic.create()
                return {}
            except RepositoryExists:
                pass
        snapshots = restic.snapshots()
        if not folder or any(folder.glob("locks/*")):
            restic.unlock()
        return snapshots

    def _needs_password(self) -> Invalid:
        return Invalid(
            f"The backup in {self.name} is encrypted, and no password is given.",
            "Set backup.password_file to a file with the password that it was made with.",
        )


def read_password(file: Path) -> str:
    """As restic itself would read it, so that the same file serves for both."""
    hint = "Check backup.password_file. Its file holds the password as one line of UTF-8 text."
    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_SECRET + 1)
        password = data.decode("utf-8-sig").strip()
    except OSError as error:
        # The path stays unsaid: it may be the password itself, written in its place.
        raise Invalid(f"The password's file cannot be read: {error.strerror}.", hint) from None
    except UnicodeDecodeError:
        raise Invalid(f"{file} is not UTF-8 text.", hint) from None
    if not password:
        raise Invalid(f"{file} is empty.", hint)
    if len(data) > MAX_SECRET or len(password.splitlines()) > 1:
        raise Invalid(f"{file} is not one line of text, of at most {MAX_SECRET} bytes.", hint)
    if hidden := next((each for each in password if not each.isprintable()), None):
        raise Invalid(f"{file} has the invisible character U+{ord(hidden):04X}.", hint)
    return password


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
