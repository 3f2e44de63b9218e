"""What the comment says of comparisons: the losses, and each risk's count. Pure."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from previewer.common.plurals import counted
from previewer.server.model import ColumnChange, Comparison, Risk, TableChange

_SUBJECT = re.compile(
    r"(?:column|field) (?P<table>[^\s?]+)\.(?P<column>[^\s?]+)(?: is redefined.*| to .*)?"
    r"|(?:table|model|\w+ rows of) (?P<whole>[^\s?]+)"
)
_IN_PLACE = frozenset({"nulled", "truncated", "overwritten", "repointed"})
_LOSSES = {"repointed": "no longer points to the same parent"}


class LossLine(NamedTuple):
    values: int
    # A table's name, or a column's.
    name: str
    how: str


def loss_lines(comparison: Comparison) -> list[LossLine]:
    """Return a line for each loss in the comparison, the greatest first."""
    lines = [line for table in comparison.tables for line in _lines_of(table) if line.values]
    return sorted(lines, key=lambda line: -line.values)


def measured_loss(
    risk: Risk, risks: Sequence[Risk], comparisons: Sequence[Comparison]
) -> int | None:
    """Return how many values a risky operation lost, given all the risks of its deploy.

    Return None if its migration has not been measured, or its losses cannot be told from the rest.
    """
    own = [each for each in comparisons if risk.path in each.migrations and each.is_complete]
    if not own:
        return None
    # The operation may have been run on a store that was skipped.
    if own[-1].outcome == "kept" and not own[-1].skipped:
        return 0
    # An update is known only by its table, so it may have filled nothing but new columns.
    if _is_update(risk) or (table := _table_of(risk, own[-1].tables)) is None:
        return None
    columns = _columns_of(risk, table)
    caused = [
        (column, cause, count)
        for column in columns
        for cause, count in column.lost_by.items()
        if count and cause in _causes(risk)
    ]
    if not caused:
        is_intact = not any(each.values_lost or each.values_converted for each in columns)
        is_elsewhere = own[-1].skipped and table.change == "none"
        return 0 if columns and is_intact and not is_elsewhere else None
    for other in (each for each in risks if each != risk):
        shared = [column for column, cause, _ in caused if cause in _causes(other)]
        if shared and _may_touch(other, own[-1].tables, table, shared):
            return None
    return sum(count for _, _, count in caused)


def _is_update(risk: Risk) -> bool:
    return risk.kind == "data rewrite" and not risk.detail.startswith("deletes")


def _causes(risk: Risk) -> Collection[str]:
    """Return the kinds of loss that the operation can cause."""
    if _is_update(risk):
        return _IN_PLACE if risk.detail.startswith("updates") else {*_IN_PLACE, "deleted"}
    if risk.kind == "drop":
        return {"dropped"}
    # MySQL's CHANGE renames a column and gives it a type at once.
    return _IN_PLACE if risk.kind in ("type change", "rename") else {"deleted"}


def _may_touch(
    risk: Risk, tables: Sequence[TableChange], table: TableChange, columns: Sequence[ColumnChange]
) -> bool:
    if (named := _SUBJECT.fullmatch(risk.detail)) is None:
        return risk.kind not in ("drop", "rename")
    if _table_of(risk, [table]) is None or _table_of(risk, tables) not in (None, table):
        return False
    return bool(named["whole"]) or any(each in columns for each in _columns_of(risk, table))


def _table_of(risk: Risk, tables: Sequence[TableChange]) -> TableChange | None:
    """Return the one table that the operation's subject names best."""
    if (named := _SUBJECT.fullmatch(risk.detail)) is None:
        return None
    whole = _bare(named["table"] or named["whole"])
    last = whole.rpartition(".")[2]
    # Django's migrations name a model, whose table begins with its app's name.
    for pattern in (re.escape(whole), re.escape(last), f".*[._]{re.escape(last)}"):
        if found := [each for each in tables if _is_called(each, pattern)]:
            return found[0] if len(found) == 1 else None
    return None


def _columns_of(risk: Risk, table: TableChange) -> Sequence[ColumnChange]:
    named = _SUBJECT.fullmatch(risk.detail)
    if not (named and named["column"]):
        # SQLite's tables are changed by dropping them for a copy, which drops no value itself.
        return table.columns if risk.kind != "drop" or table.change == "dropped" else ()
    name = re.escape(_bare(named["column"]))
    exact = [each for each in table.columns if _is_called(each, name)]
    return exact or [each for each in table.columns if _is_called(each, f"{name}_id")]


def _lines_of(table: TableChange) -> Iterator[LossLine]:
    if table.change == "dropped":
        rows = counted(table.rows_before, "row")
        yield LossLine(table.values_lost, table.name, f"dropped with {rows}")
        return
    deleted = [each.lost_by.get("deleted", 0) for each in table.columns]
    rows = counted(max(deleted, default=0), "row")
    yield LossLine(sum(deleted), table.name, f"had {rows} deleted")
    for column in table.columns:
        for how, count in column.lost_by.items():
            if how != "deleted":
                yield LossLine(count, f"{table.name}.{column.name}", _LOSSES.get(how, how))


def _bare(name: str) -> str:
    return re.sub(r'["`\[\]]', "", name)


def _is_called(part: TableChange | ColumnChange, pattern: str) -> bool:
    names = filter(None, (part.name, part.old_name))
    return any(re.fullmatch(pattern, each, re.IGNORECASE) for each in names)
