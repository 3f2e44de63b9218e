"""Steps that destroy nothing. A column is expected to be kept unless its step says otherwise."""

from tests.oracle import shapes
from tests.oracle.picking import (
    DATA,
    one,
    require,
    some_rows,
    step,
    take_column,
    take_family,
    take_leaf,
)
from tests.oracle.schema import Column, listed
from tests.oracle.values import STATES


def _rename(db, table, column):
    old, column.name = str(column), db.fresh("renamed")
    db.run(f"ALTER TABLE {table} RENAME COLUMN {old} TO {column}")


@step
def rename_column(db, random):
    table = random.choice(db.tables)
    _rename(db, table, random.choice(table.stored))


@step
def rename_table(db, random):
    table = random.choice(db.tables)
    old, table.name = str(table), db.fresh("renamed")
    db.run(f"ALTER TABLE {old} RENAME TO {table}")


def _cast(name, kinds, *types):
    """Register a step that changes a type, and at times the name too. None leaves an engine out."""

    def cast(db, random):
        require(type := db.choose(*types))
        table, column = take_column(db, random, *kinds.split())
        if random.random() < 0.3:
            _rename(db, table, column)
        encoded = f"convert_to({column}, 'UTF8')" if type == "bytea" else None
        db.retype(table, column, type, encoded)

    cast.__name__ = name
    step(cast)


_cast("widen_integer", "amount", "bigint")
_cast("widen_text", "email person status", "varchar(255)")
_cast("varchar_to_text", "email person status digits", "text")
_cast("widen_decimal", "price", "decimal(14,4)")
_cast("integer_to_decimal", "amount", "decimal(12,2)")
_cast("integer_to_text", "amount", "varchar(20)")
_cast("text_to_integer", "digits", "integer")
_cast("float_to_double", "weight", "double precision")
_cast("boolean_to_integer", "active", "integer")
_cast("json_to_jsonb", "settings", "jsonb", None, None)
_cast("finer_timestamp", "created", "timestamptz", "datetime(6)", "timestamp")
_cast("date_to_timestamp", "day", "timestamp", "datetime", "datetime")
_cast("text_to_bytes", "note", "bytea", "blob", "blob")
_cast("text_to_uuid", "token", "uuid", "uuid", None)
_cast("enum_to_text", "stage", "text")
_cast("text_to_enum", "status", None, f"enum{STATES}", None)


@step
def rename_enum_label(db, random):
    require(db.engine == "postgres")
    columns = [c for t in db.tables for c in t.columns if c.kind == "stage"]
    require(columns and not any(each.taken for each in columns))
    for each in columns:
        each.taken = True
    db.run("ALTER TYPE stage RENAME VALUE 'open' TO 'published'")


@step
def widen_keys(db, random):
    parent, family, references = take_family(db, random)
    for column in (parent.id, *(each for _, each in references)):
        column.type = "bigint"
    db.rebuild(family, {})


@step
def rebuild_table(db, random):
    table = random.choice(db.tables)
    table.columns[1:] = random.sample(table.stored[1:], len(table.stored) - 1) + [
        each for each in table.columns if each.formula
    ]
    db.rebuild([table], {}, " ORDER BY 1 DESC")


@step
def backfill(db, random):
    table, column = take_column(db, random, *DATA)
    db.add_column(table, "copy", column.type, str(column))


@step
def add_constant(db, random):
    db.add_column(random.choice(db.tables), "version", "integer", "1")


@step
def fill_nulls(db, random):
    table, column = take_column(db, random, "amount", "price", such=lambda c: None in c.values)
    db.run(f"UPDATE {table} SET {column} = 0 WHERE {column} IS NULL")


@step
def add_rows(db, random):
    table = one(random, (each for each in db.tables if each.id and each.is_free))
    table.take()
    db.run(f"INSERT INTO {table} ({table.id}) VALUES (5001), (5002)")


@step
def copy_and_drop(db, random):
    table, column = take_column(db, random, *DATA)
    db.add_column(table, "copy", column.type, str(column))
    db.drop_column(table, column)


@step
def drop_generated(db, random):
    table, column = one(random, ((t, c) for t in db.tables for c in t.columns if c.formula))
    require(not column.taken)
    column.formula.taken = True
    db.expect(table, column, "kept")
    db.drop_column(table, column)


@step
def move_to_child(db, random):
    shapes.move_to_child(db, *take_column(db, random, *DATA, keyed=True))


@step
def move_to_lookup(db, random):
    shapes.move_to_lookup(db, *take_column(db, random, "status", "person", keyed=True))


@step
def reference_to_join_table(db, random):
    shapes.move_to_join_table(db, *take_column(db, random, "reference", keyed=True))


def _rekey(db, random, style):
    parent, family, references = take_family(db, random)
    type, keys = shapes.new_keys(db, random, parent, style)
    shapes.rekey(db, family, type, dict.fromkeys([parent.id, *(c for _, c in references)], keys))


@step
def keys_to_uuids(db, random):
    _rekey(db, random, "uuid")


@step
def renumber_keys(db, random):
    _rekey(db, random, random.choice(["offset", "shuffle"]))


@step
def archive_rows(db, random):
    table = take_leaf(db, random)
    condition, _ = some_rows(table, random)
    columns = [Column(each.name, each.type) for each in table.stored]
    archive = db.add_table("archive", columns, len(table.key))
    db.run(f"INSERT INTO {archive} SELECT {listed(columns)} FROM {table} WHERE {condition}")
    db.run(f"DELETE FROM {table} WHERE {condition}")


@step
def price_to_cents(db, random):
    table, column = take_column(db, random, "price")
    db.retype(table, column, "bigint", f"round({column} * 100)")
    db.expect(table, column, "not lost")


@step
def scale_in_place(db, random):
    table, column = take_column(db, random, "amount")
    db.run(f"UPDATE {table} SET {column} = {column} * 1000")
    db.expect(table, column, "not lost")


@step
def change_time_zone(db, random):
    table, column = take_column(db, random, "created")
    source = db.choose(
        f"{column} AT TIME ZONE 'Asia/Tokyo'",
        f"convert_tz({column}, '+09:00', '+00:00')",
        f"datetime({column}, '-9 hours')",
    )
    db.retype(table, column, db.choose("timestamptz", "datetime(6)", "timestamp"), source)
    db.expect(table, column, "not lost")


@step
def status_to_number(db, random):
    table, column = take_column(db, random, "status")
    db.retype(table, column, "integer", db.lookup(column, {s: n for n, s in enumerate(STATES)}))
    db.expect(table, column, "not lost")


@step
def split_name(db, random):
    table, column = take_column(db, random, "person")
    space = f"{db.choose('strpos', 'instr', 'instr')}({column}, ' ')"
    db.add_column(table, "given", "varchar(80)", f"substr({column}, 1, {space} - 1)")
    db.add_column(table, "family", "varchar(80)", f"substr({column}, {space} + 1)")
    db.drop_column(table, column)
    db.expect(table, column, "not lost")
