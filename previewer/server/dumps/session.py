"""The server's side of the masker: send it the dump, ask for the schema, and fetch the result."""

import io
import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePosixPath
from typing import IO

import zstandard
from pydantic import ValidationError

from previewer.common.errors import Invalid, Unavailable
from previewer.common.protocol import MIB
from previewer.common.terminal import plain
from previewer.server.deploy.programs import pack_program
from previewer.server.deploy.ssh import Output
from previewer.server.dumps.passwords import hashes_of
from previewer.server.dumps.plan import plan_masking
from previewer.server.dumps.rules import Rules
from previewer.server.dumps.schema import Schema
from previewer.server.dumps.words import words
from previewer.server.model import Value

MAX_ANSWER = 64 * MIB
MAX_ERROR = 2000
_MASKER = "previewer.server.dumps.masker"
_PACKAGES = (_MASKER, "previewer.server.deploy.load_dump")

# A function that runs a command with this input, passes on its output, and returns its status.
Shell = Callable[[str, Output, IO[bytes]], int]


class _Answer(Value):
    error: str | None = None
    described: Schema | None = None
    # The tables that are done so far, and at the end the rows that were written.
    tables: int | None = None
    rows: int | None = None


@dataclass(frozen=True)
class MaskerSession:
    shell: Shell
    folder: str = "/var/tmp/masking"
    # The folder of the scripts that start database servers. None if they run already.
    services: str | None = "/etc/previewer/offered"

    def describe(self, dump: IO[bytes]) -> Schema:
        """Send the dump, and return its tables."""
        # The connection is slower than either end's compression.
        packed = zstandard.ZstdCompressor(level=1).stream_reader(dump, closefd=False)
        if self._run("zstd -dc >dump", lambda _: None, packed):
            raise Invalid("The dump does not fit in a scratch machine.", "Raise limits.disk.")
        schema = self._ask({"services": self.services}).described
        if not (schema and schema.tables):
            raise Invalid("The dump creates no table.", "Make one with its schema and its data.")
        return schema

    def mask(
        self,
        schema: Schema,
        rules: Rules,
        name: str,
        key: bytes,
        output: Output,
        on_tables_done: Callable[[int], None] = lambda _: None,
    ) -> int:
        """Pass on the masked form of the dump that was described, and return its count of rows."""
        plan = plan_masking(schema, rules, name, cache(partial(hashes_of, key=key)))
        rows = self._ask({**plan, "key": key.hex(), "words": words()}, on_tables_done).rows
        unpacker = zstandard.ZstdDecompressor().decompressobj()
        fetch = (
            "zstd -1 -c masked.sql",
            lambda data: output(unpacker.decompress(data)),
            io.BytesIO(),
        )
        if rows is None or self._run(*fetch) or not unpacker.eof:
            raise Unavailable("The masked dump could not be fetched from its scratch machine.")
        return rows

    def _ask(
        self, request: Mapping[str, object], on_tables_done: Callable[[int], None] = lambda _: None
    ) -> _Answer:
        pending, answers = bytearray(), [_Answer()]

        def hear(data: bytes) -> None:
            pending.extend(data)
            if len(pending) > MAX_ANSWER:
                raise Invalid(f"The dump's schema takes over {MAX_ANSWER // MIB} MiB to describe.")
            if b"\n" in data:
                *lines, pending[:] = pending.split(b"\n")
                answers[:] = map(_parse, lines)
                if answers[-1].tables is not None:
                    on_tables_done(answers[-1].tables)

        command = f"cat >masker.zip && PYTHONPATH=$PWD/masker.zip python3 -S -m {_MASKER}"
        if self._run(command, hear, io.BytesIO(_program(request))):
            raise Unavailable("The masker was killed, perhaps for lack of memory.")
        if error := answers[-1].error:
            raise Invalid(plain(error)[:MAX_ERROR])
        return answers[-1]

    def _run(self, command: str, output: Output, stdin: IO[bytes]) -> int:
        # Any program's errors can quote rows, so they stay in the machine.
        folder = shlex.quote(self.folder)
        return self.shell(
            f"exec 2>/dev/null; mkdir -p {folder} && cd {folder} && {command}", output, stdin
        )


def _parse(line: bytearray) -> _Answer:
    try:
        return _Answer.model_validate_json(line)
    except ValidationError:
        # Pydantic's error would quote the line.
        raise Invalid("The masker gave an answer that previewer cannot read.") from None


def _program(request: Mapping[str, object]) -> bytes:
    """Return a zip file from which Python runs the masker with this request."""
    folders = {each: each.replace(".", "/") for each in _PACKAGES}
    # The packages above these two are left empty, since they import the server's libraries.
    parents = (parent for each in folders.values() for parent in PurePosixPath(each).parents[:-1])
    others = {f"{each}/__init__.py": "" for each in parents}
    return pack_program(folders, others | {f"{folders[_MASKER]}/request.json": json.dumps(request)})
