"""Writing the masked dump, and loading it as it is written."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO

from previewer.server.deploy.load_dump import Refused

from . import Json
from .batches import TableMasker
from .engine import ClientFailed, Engine, input_of
from .masks import Masks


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
    before, after = engine.before_rows(), engine.after_rows()
    maskers = [TableMasker(engine, masks, each) for each in tables]

    def script() -> Iterator[bytes]:
        yield before
        for done, table in enumerate(tables):
            on_tables_done(done)
            if not table["empty"]:
                with engine.rows_of(table) as source:
                    for text in engine.script_for(table, maskers[done].batches(source)):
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
    return sum(each.rows for each in maskers)
