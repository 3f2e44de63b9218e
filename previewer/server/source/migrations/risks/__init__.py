"""What a migration does, going forward, that can lose data. Pure: files are read, never run.

Each file is read alone. So this misses operations in another file, in SQL that is assembled as the
migration runs, and in a stored function or trigger.
"""

import logging
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from previewer.server.model import Risk
from previewer.server.source.migrations.risks.finding import Finding

MAX_BYTES = 256 * 1024
MAX_DETAIL = 100

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    # In order of line.
    risks: list[Risk]
    # Whether the file was read to its end.
    whole: bool


def read_migration(path: str, content: bytes | None) -> Reading:
    """Return a migration's risks. They only inform, so a file that cannot be read is no error."""
    if content is None or len(content) > MAX_BYTES:
        return Reading([], whole=False)
    text = "\n".join(line.decode("utf-8-sig", errors="replace") for line in content.splitlines())
    risks, whole = [], True
    try:
        for line, kind, detail in _read(PurePosixPath(path).suffix.lower(), text):
            risks.append(Risk(path=path, line=line, kind=kind, detail=_shorten(detail)))
    except Exception as error:  # Parsers fail in many ways, from SyntaxError to MemoryError.
        log.info("migration not read", extra={"path": path, "reason": type(error).__name__})
        whole = False
    return Reading(sorted(dict.fromkeys(risks), key=lambda risk: risk.line), whole)


def _read(suffix: str, text: str) -> Iterator[Finding]:
    # Loading sqlglot would slow every command's start.
    from previewer.server.source.migrations.risks import python, scripts, sql

    if suffix == ".sql":
        yield from sql.read_file(text)
    elif suffix == ".py":
        yield from python.read_file(text)
    elif suffix in scripts.LANGUAGES:
        yield from scripts.read_file(text, scripts.LANGUAGES[suffix])
    else:
        raise NotImplementedError(suffix)


def _shorten(detail: str) -> str:
    shown = "".join(each if each.isprintable() else " " for each in detail[:MAX_DETAIL])
    return shown if len(detail) <= MAX_DETAIL else f"{shown[:-1]}…"
