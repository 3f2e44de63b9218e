"""The measured effects of migrations. Every name in these records is text from a guest."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import Field

from previewer.server.model.record import Record, Value
from previewer.server.model.release import Release

Change = Literal["added", "dropped", "renamed", "altered", "none"]
# What can become of a value, the worst first.
Outcome = Literal["lost", "not measured", "converted", "kept"]
# Each cause of a conversion, as words that follow the column's name.
CONVERSIONS = {
    "retyped": "changed type or form, and different values stayed different",
    "rescaled": "looks moved to another unit or time zone, and different values stayed different",
    "relabelled": "has new labels for old ones, and different labels stayed different",
    "swapped": "has its values in another column, in the place of that column's own",
    "reshaped": "was split, joined or rearranged, and all its parts are still in their rows",
    "unlinked": "has its values in another table, where no key was seen to lead to them",
    "duplicated": "is gone, and another column already had the same values",
    "blanked": "has NULL in the place of empty text",
    "filled": "has values in the place of empty text",
    "stamped": "was set to the present time in rows that were changed",
}
EARLIER_RELEASE = (
    "An earlier release of previewer measured this. It did not look for swaps, conversions or "
    "broken relations, did not read every kind of table, and took a redirect for an answer."
)


class ColumnChange(Value):
    name: str
    change: Change
    old_name: str | None
    type_before: str | None
    type_after: str | None
    # None if the losses could not be measured.
    values_lost: int | None
    # The lost values, counted by cause: dropped, deleted, nulled, truncated, overwritten, or
    # repointed, for a reference that no longer leads to the same row.
    lost_by: dict[str, int]
    moved_to: tuple[str, ...]
    # The values that are neither known to be lost nor to mean the same. None if not measured.
    values_converted: int | None = 0
    # They are counted by cause, and `CONVERSIONS` explains each.
    converted_by: dict[str, int] = Field(default_factory=dict)
    # For a reference whose parent has new keys: that table, and whether every row followed it.
    refers_to: str | None = None
    relation_holds: bool | None = None


class PartChange(Value):
    """The change to an index or a constraint."""

    name: str
    change: Change


class TableChange(Value):
    name: str
    change: Change
    old_name: str | None
    rows_before: int
    rows_after: int
    columns: tuple[ColumnChange, ...]
    indexes: tuple[PartChange, ...]
    constraints: tuple[PartChange, ...]
    # Whether the table's file was rewritten, and whether reads were locked out. None if unknown.
    rewritten: bool | None
    locked: bool | None
    # Whether a lock blocked writes, and the table's size before, with its indexes. None if unknown.
    writes_locked: bool | None = None
    bytes: int | None = None
    # Whether its rows have new keys, and were matched by their other values.
    rekeyed: bool = False
    # Why its losses are unknown.
    unmeasured: str | None = None

    @property
    def values_lost(self) -> int:
        return sum(each.values_lost or 0 for each in self.columns)

    @property
    def values_converted(self) -> int:
        return sum(each.values_converted or 0 for each in self.columns)

    @property
    def why_unmeasured(self) -> str | None:
        unknown = any(each.values_lost is None for each in self.columns)
        return self.unmeasured or ("Its losses are unknown." if unknown else None)

    @property
    def lock(self) -> str | None:
        """What the table is known to have been locked against."""
        if self.locked or not self.writes_locked:
            return "reads" if self.locked else None
        return "writes, and perhaps reads" if self.locked is None else "writes only"

    @property
    def is_notable(self) -> bool:
        """Whether there is anything to say of it. A table can be locked and stay the same."""
        return bool(self.change != "none" or self.why_unmeasured or self.rewritten or self.lock)


class Conversion(NamedTuple):
    values: int
    # The column with its table, or both columns if they have exchanged their values.
    names: tuple[str, ...]
    how: str
    # The type before, and the one afterwards if that is another.
    types: tuple[str, ...]
    moved_to: tuple[str, ...]


class Relation(NamedTuple):
    column: str
    parent: str
    holds: bool


class DatabaseChange(Value):
    engine: str
    name: str
    # Why some or all of the database's losses are unknown.
    unmeasured: str | None
    tables: tuple[TableChange, ...]


class BrokenPath(Value):
    url: str
    before: int
    # The HTTP status after the migration. None if nothing answered.
    after: int | None


class OldCode(Value):
    """The result of running the commit from before a migration on the data from after it."""

    sha: str
    # How many paths said something: they gave a page both times, or are broken.
    tried: int = 0
    # How many others said nothing, since they only redirected or were refused.
    inconclusive: int = 0
    broken: tuple[BrokenPath, ...] = ()
    # Whether its pages were to be toured, and no browser could run.
    untoured: bool = False
    # Why the old commit could not be tried.
    error: str | None = None


class Comparison(Record):
    """A comparison of a preview's data before and after migrations.

    The later snapshot has the same id, and is kept until the comparison is finished.
    """

    preview_id: str
    # 1 if release 0.2 measured it. That knew nothing of conversions, relations or locks against
    # writes, so those fields have their defaults, and `OldCode.tried` includes redirects.
    format: int = 2
    # None for a comparison that a person asked for.
    deploy_id: str | None = None
    # The snapshot from before, and its name if it is a checkpoint's and not a base's.
    before_id: str | None = None
    checkpoint: str | None = None
    before: Release | None = None
    after: Release
    # The migrations that the deploy applied, as in `Release.applied`.
    migrations: dict[str, str] = Field(default_factory=dict)
    # How long the step `migrate` took, if it ran.
    seconds: float | None = None
    # The data is compared first, and then the old code is tried.
    measured: bool = False
    finished: bool = False
    failures: int = 0
    # Why the data could not be compared.
    error: str | None = None
    databases: tuple[DatabaseChange, ...] = ()
    # The data stores that were skipped, since their kinds are never compared.
    skipped: tuple[str, ...] = ()
    old_code: OldCode | None = None
    accepted_by: str | None = None

    @property
    def caveat(self) -> str | None:
        """What the release that measured it did not look for."""
        return EARLIER_RELEASE if self.format == 1 and self.databases else None

    @property
    def tables(self) -> list[TableChange]:
        return [table for each in self.databases for table in each.tables]

    @property
    def values_lost(self) -> int:
        return sum(each.values_lost for each in self.tables)

    @property
    def values_converted(self) -> int:
        return sum(each.values_converted for each in self.tables)

    @property
    def changed_values(self) -> bool:
        """Whether some values are known to be only in the snapshot from before, as they were."""
        return bool(self.values_lost or self.values_converted)

    @property
    def conversions(self) -> list[Conversion]:
        """Each column's conversions: swaps first, and then the greatest."""
        found = [each for database in self.databases for each in _conversions(database)]
        return sorted(found, key=lambda each: (len(each.names) == 1, -each.values))

    @property
    def relations(self) -> list[Relation]:
        """The references that were followed across a change of keys."""
        return [
            Relation(f"{table.name}.{each.name}", each.refers_to, bool(each.relation_holds))
            for table in self.tables
            for each in table.columns
            if each.refers_to and each.values_lost is not None
        ]

    @property
    def outcome(self) -> Outcome:
        """The worst that became of any value."""
        if self.values_lost:
            return "lost"
        if not self.is_complete:
            return "not measured"
        return "converted" if self.values_converted else "kept"

    @property
    def is_complete(self) -> bool:
        """Whether all was measured. With no database, the data lies where nothing was read."""
        unread = self.error or not self.databases or any(e.unmeasured for e in self.databases)
        return self.measured and not unread


def _conversions(database: DatabaseChange) -> Iterator[Conversion]:
    columns = {
        f"{table.name}.{each.name}": each for table in database.tables for each in table.columns
    }
    for name, column in columns.items():
        targets = {each: columns[each] for each in column.moved_to if each in columns}
        # A dropped column's values have the type of the column that took them.
        after = column.type_after or next((each.type_after for each in targets.values()), None)
        types = tuple(dict.fromkeys(filter(None, (column.type_before, after))))
        for how, count in column.converted_by.items():
            other, back = next(iter(targets.items()), (name, column))
            is_exchange = (column.moved_to, back.moved_to) == ((other,), (name,))
            if how == "swapped" and is_exchange and how in back.converted_by:
                if name < other:
                    words = "have had their values swapped"
                    yield Conversion(count + back.converted_by[how], (name, other), words, (), ())
            elif count:
                yield Conversion(count, (name,), CONVERSIONS[how], types, column.moved_to)
