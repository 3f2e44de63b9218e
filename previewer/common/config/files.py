"""Files that the server's configuration names: where they are, and reading a secret from one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, ValidationInfo

MAX_SECRET = 4096


@dataclass(frozen=True)
class FileContext:
    """The folder and environment against which a file's values are resolved.

    Settings that are made in code have no such context.
    """

    folder: Path
    environment: Mapping[str, str]


def _locate(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise ValueError("must be a path, in quotes")
    try:
        path = Path(str(value).strip()).expanduser()
    except RuntimeError:
        raise ValueError("starts with the home folder of an unknown user") from None
    return info.context.folder / path if info.context else path


def read_start(path: Path, limit: int) -> bytes:
    """Return up to `limit` + 1 bytes of a file, which is enough to tell that it is too large."""
    with path.open("rb") as file:
        return file.read(limit + 1)


def read_secret(path: Path) -> str:
    try:
        return read_start(path, MAX_SECRET).decode("utf-8-sig")
    except OSError as error:
        # The error omits the path, which may be the secret itself, written under the wrong key.
        raise ValueError(f"its file cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        raise ValueError("its file is not UTF-8 text") from None


LocalPath = Annotated[Path, BeforeValidator(_locate)]
