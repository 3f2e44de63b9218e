"""A table's sums, computed by PostgreSQL itself in less time than it takes to print the rows."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from .database import Column, Sums, Table

# A query can have only so many columns.
MAX_COLUMNS = 500
_MASK = 2**63 - 1
_SEED = hash(b"seed")
_TIME_WIDTH = 19


def summarize(ask: Callable[[str], list[str]], table: Table) -> tuple[int, list[Sums]]:
    """Return what `digests.summarize` does. Its digests compare only with this function's own."""
    by_name, columns = {each["name"]: each for each in table["columns"]}, table["columns"]
    key = "hashint8extended(row_number() OVER (), 1)" if not table["key"] else "1"
    for name in table["key"]:
        key = _hash(by_name[name], key)
    rows, sums = 0, list[Sums]()
    for start in range(0, len(columns), MAX_COLUMNS):
        some = columns[start : start + MAX_COLUMNS]
        (line,) = ask(_query(table["sql"], key, some))
        rows, *answers = map(json.loads, line.split("|"))
        sums += map(_sums, some, answers)
    return rows, sums


def _hash(column: Column, seed: object) -> str:
    if column["kind"] == "integer":
        # The function folds the two halves, so 2**32 - 1 and -1 would have one hash.
        number = f"{column['sql']}::int8"
        return f"hashint8extended({number}, ({seed}) # ({number} >> 32))"
    if column["kind"] in ("timestamp", "instant"):
        return f"timestamp_hash_extended({column['sql']}::timestamp, {seed})"
    return f'hashtextextended({column["sql"]}::text COLLATE "C", {seed})'


def _query(source: str, key: str, columns: Sequence[Column]) -> str:
    values, hashes, totals = [], [], []
    for n, column in enumerate(columns):
        is_text = column["kind"] not in ("integer", "timestamp", "instant")
        values.append(f"{column['sql']}{'::text' if is_text else ''} AS v{n}")
        size = f"octet_length(v{n})" if is_text else f"v{n}" if column["kind"] == "integer" else "0"
        hashes.append(f"{_hash(column | {'sql': f'v{n}'}, _SEED)} AS h{n}, {size} AS s{n}")
        first = f"SELECT {values[-1]} FROM {source} WHERE {column['sql']} IS NOT NULL LIMIT 20"
        documents = f"(SELECT bool_or(v{n} COLLATE \"C\" ~ '^[[{{]') FROM ({first}) AS first)"
        totals.append(
            f"json_build_array(count(h{n}), sum(h{n}), sum(h{n} # k), min(h{n}), "
            f"{f'sum(s{n})' if is_text else 0}, {f'max(s{n})' if size != '0' else 0}, "
            f"{documents if column['kind'] in ('text', 'other') else 'false'})"
        )
    # Without OFFSET, each aggregate would cast and hash the value again.
    return (
        f"SELECT count(*), {', '.join(totals)} FROM (SELECT k, {', '.join(hashes)} FROM "
        f"(SELECT {key} AS k, {', '.join(values)} FROM {source} OFFSET 0) AS printed "
        "OFFSET 0) AS hashed"
    )


def _sums(column: Column, answer: list[Any]) -> Sums:
    values, digest, row_digest, sample, length, longest, documents = (each or 0 for each in answer)
    if column["kind"] == "boolean":
        length, longest = values, 1
    if column["kind"] in ("integer", "timestamp", "instant"):
        longest = len(str(longest)) if column["kind"] == "integer" else _TIME_WIDTH
        length = values * longest
    return {
        "values": values,
        "width": length // (values or 1),
        "longest": longest,
        "uniform": digest == values * sample,
        "documents": bool(documents),
        "digest": digest & _MASK,
        "row_digest": row_digest & _MASK,
    }
