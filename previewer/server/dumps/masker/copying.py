"""Writing the masked dump, a batch of rows at a time, and loading it as it is written."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO

from previewer.server.deploy.load_dump import Refused

from . import Json
from .engine import ClientFailed, Engine, input_of
from .masks import Masks, Unmaskable

BATCH_BYTES = 256 * 1024


def write_masked(
    engine: Engine,
    tables: Sequence[Json],
    masks: Masks,
    output: IO[bytes],
    on_tables_done: Callable[[int], None],
) -> int:
    """Write the dump, and return the number of its rows."""
    engine.load_rows(tables)
    engine.create("masked")
    before, after, copier = engine.before_rows(), engine.after_rows(), _Copier(engine, masks)

    def script() -> Iterator[bytes]:
        yield before
        for done, table in enumerate(tables):
            on_tables_done(done)
            if not table["empty"]:
                for text in engine.script_for(table, copier.batches(table)):
                    yield text.encode(errors="surrogateescape")
        on_tables_done(len(tables))
        yield after

    try:
        with input_of(engine.client("masked", loads=True)) as client:
            for text in script():
                output.write(text)
                client.write(text)
    except ClientFailed as failure:
        why, names = engine.explain_result(failure.errors)
        # A row can imitate any part of an error, but only the schema's own words are passed on.
        known = ", ".join(each for each in names if each.encode() in before + after)
        raise Refused(
            f"The masked rows do not fit the schema: {why}{f' ({known})' if known else ''}. "
            "Give the columns in question other rules."
        ) from None
    engine.check_references(tables)
    return copier.rows


class _Copier:
    def __init__(self, engine: Engine, masks: Masks) -> None:
        self._engine = engine
        self._masks = masks
        self.rows = 0

    def batches(self, table: Json) -> Iterator[str]:
        """Yield the table's masked lines, in texts that lack only their last line's end."""
        columns = [each for each in table["columns"] if not each["generated"]]
        masked = [
            (place, each, self._masks.of(each), self._engine.codec(each))
            for place, each in enumerate(columns)
            # The query itself gives NULL for the rule of that name.
            if each["rule"] not in ("keep", "null")
        ]
        null = self._engine.null
        with self._engine.rows_of(table) as source:
            while batch := source.read(BATCH_BYTES):
                batch += b"" if batch.endswith(b"\n") else source.readline()
                text = batch[:-1].decode(errors="surrogateescape")
                self.rows += text.count("\n") + 1
                if not masked:
                    yield text
                    continue
                rows = [line.split("\t") for line in text.split("\n")]
                for place, column, mask, (decode, encode) in masked:
                    try:
                        for row in rows:
                            if (field := row[place]) != null:
                                row[place] = encode(mask(decode(field)))
                    except Unmaskable as error:
                        raise Refused(f"{table['name']}.{column['name']} {error}") from None
                yield "\n".join(map("\t".join, rows))
        for _, column, mask, _ in masked:
            if problem := self._masks.problem_of(mask):
                raise Refused(f"{table['name']}.{column['name']} {problem}")
