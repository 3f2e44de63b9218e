"""From pairs and their values' fates to what people are shown. Pure."""

from collections.abc import Collection, Mapping

from previewer.common.config.units import format_size
from previewer.server.comparisons.measure.losses import Fates
from previewer.server.comparisons.measure.pairing import ColumnPair, DatabasePair, TablePair
from previewer.server.comparisons.measure.plan import MAX_VALUES
from previewer.server.comparisons.measure.survey import MAX_DATABASE, Column, Table
from previewer.server.model import Change, ColumnChange, DatabaseChange, PartChange, TableChange

MAX_TYPE = 200


def describe(
    database: DatabasePair, fates: Fates, too_large: Collection[TablePair]
) -> DatabaseChange:
    locked = database.after.locked if database.after else None
    tables = [_table(each, fates, each in too_large, locked) for each in database.tables]
    sides = [each for each in (database.before, database.after) if each]
    unmeasured = None
    if not sides:
        is_known = database.engine != "other"
        unmeasured = "It could not be read." if is_known else "previewer cannot read its kind."
    elif any(each.too_large for each in sides):
        unmeasured = f"It is over {format_size(MAX_DATABASE)}, so only its rows were counted."
    elif count := sum(1 for each in tables if each.unmeasured):
        unmeasured = f"{count:,} of its tables {'was' if count == 1 else 'were'} not measured."
    return DatabaseChange(
        engine=database.engine,
        name=database.name,
        unmeasured=unmeasured,
        tables=tuple(sorted(tables, key=lambda each: each.name)),
    )


def _table(
    table: TablePair, fates: Fates, too_large: bool, locked: Collection[str] | None
) -> TableChange:
    old, new, unmeasured = table.before, table.after, _why_unmeasured(table, too_large)
    columns = tuple(_column(each, fates, bool(unmeasured)) for each in table.columns)
    indexes = _parts(old.indexes if old else {}, new.indexes if new else {})
    constraints = _parts(old.constraints if old else {}, new.constraints if new else {})
    rows = table.rows("before"), table.rows("after")
    altered = any(each.change != "none" for each in columns) or indexes or constraints
    reads_locked = old.id in locked if old and old.id and locked is not None else None
    rewritten = writes_locked = None
    if old and new and old.id:
        common = old.files.keys() & new.files.keys()
        rewritten = not common or any(old.files[each] != new.files[each] for each in common)
        writes_locked = bool(reads_locked or rewritten or new.write_locks - old.write_locks)
    return TableChange(
        name=table.name,
        change=_change(
            old, new, altered=bool(altered or table in fates.rekeyed) or rows[0] != rows[1]
        ),
        old_name=_old_name(old, new),
        rows_before=rows[0],
        rows_after=rows[1],
        columns=columns,
        indexes=indexes,
        constraints=constraints,
        rewritten=rewritten,
        locked=reads_locked,
        writes_locked=writes_locked,
        bytes=old.bytes if old else None,
        rekeyed=table in fates.rekeyed,
        unmeasured=unmeasured,
    )


def _why_unmeasured(table: TablePair, too_large: bool) -> str | None:
    """Return why the fate of what the table held is unknown. A new table held nothing."""
    if (old := table.before) is None or old.role == "derived":
        return None
    if any(each.role == "unread" for each in table.sides):
        return "It could not be read, or its rows are on another server."
    if too_large:
        return f"The columns that changed hold over {MAX_VALUES:,} values, too many to follow."
    if table.is_comparable or not old.rows:
        return None
    if not all(column.sums for column in old.columns):
        return "Only its rows were counted."
    if all(each.is_intact for each in table.columns if each.before):
        return None
    return "It has changed, and holds data in a form that previewer cannot read."


def _column(column: ColumnPair, fates: Fates, unmeasured: bool) -> ColumnChange:
    old, new, account = column.before, column.after, fates.accounts.get(column)
    lost, converted = (
        (dict(each.most_common()) for each in (account.lost, account.converted))
        if account
        else ({}, {})
    )
    moved_to = account.moved_to if account else []
    is_unknown = unmeasured and old is not None and not column.is_intact
    redefined = (
        old and new and (old.type, old.options, old.labels) != (new.type, new.options, new.labels)
    )
    parent = fates.parents.get(column) if old else None
    return ColumnChange(
        name=column.name,
        change=_change(
            old, new, altered=bool(redefined or lost or converted or moved_to or parent)
        ),
        old_name=_old_name(old, new),
        type_before=old.type[:MAX_TYPE] if old else None,
        type_after=new.type[:MAX_TYPE] if new else None,
        values_lost=None if is_unknown else sum(lost.values()),
        lost_by=lost,
        moved_to=tuple(f"{each.table.name}.{each.name}" for each in moved_to),
        values_converted=None if is_unknown else sum(converted.values()),
        converted_by=converted,
        refers_to=parent.name if parent else None,
        relation_holds=not (lost.keys() - {"deleted"}) if parent else None,
    )


def _parts(old: Mapping[str, int], new: Mapping[str, int]) -> tuple[PartChange, ...]:
    return tuple(
        PartChange(
            name=name,
            change="added" if name not in old else "altered" if name in new else "dropped",
        )
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    )


def _change(old: Column | Table | None, new: Column | Table | None, *, altered: bool) -> Change:
    if not (old and new):
        return "dropped" if old else "added"
    return "renamed" if old.name != new.name else "altered" if altered else "none"


def _old_name(old: Column | Table | None, new: Column | Table | None) -> str | None:
    return old.name if old and new and old.name != new.name else None
