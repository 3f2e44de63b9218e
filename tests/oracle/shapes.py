"""Changes that have a harmless and a harmful form."""

from tests.oracle.schema import Column
from tests.oracle.values import uuid


def move_to_child(db, table, column, link=None, condition="1 = 1"):
    link_column = Column(db.fresh("holder") + "_id", table.id.type, parent=table)
    child = db.add_table("details", [link_column, Column(db.fresh("value"), column.type)], 1)
    rows = f"FROM {table} WHERE {column} IS NOT NULL AND {condition}"
    db.run(f"INSERT INTO {child} SELECT {link or table.id}, {column} {rows}")
    db.drop_column(table, column)


def move_to_lookup(db, table, column, shift=0):
    labels = sorted({*column.values} - {None})
    lookup = db.add_table("kinds", [Column("id", "integer"), Column("label", column.type)], 1)
    numbered = f"ROW_NUMBER() OVER (ORDER BY {db.lookup(column, _places(labels, 0))})"
    rows = f"(SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL) AS found"
    db.run(f"INSERT INTO {lookup} SELECT {numbered}, {column} FROM {rows}")
    db.add_column(table, "kind_id", "integer", db.lookup(column, _places(labels, shift)), lookup)
    db.drop_column(table, column)


def _places(labels, shift):
    return {each: (place + shift) % len(labels) + 1 for place, each in enumerate(labels)}


def move_to_join_table(db, table, column, target=None):
    column.parent.id.taken = True
    pair = [
        Column("from_id", table.id.type, parent=table),
        Column("to_id", column.type, parent=column.parent),
    ]
    join = db.add_table("links", pair, 2)
    rows = f"FROM {table} WHERE {column} IS NOT NULL"
    db.run(f"INSERT INTO {join} SELECT {table.id}, {target or column} {rows}")
    db.drop_column(table, column)


def new_keys(db, random, parent, style):
    """Return the type of a parent's new keys, and each old key's new one."""
    old = parent.id.values
    if style == "uuid":
        return db.choose("uuid", "uuid", "char(36)"), {each: uuid(random) for each in old}
    if style == "offset":
        return "integer", {each: each + 1000 for each in old}
    order = random.sample(old, len(old))
    return "integer", dict(zip(order, order[1:] + order[:1], strict=True))


def rekey(db, family, type, mappings):
    sources = {}
    for column, mapping in mappings.items():
        cast = "::uuid" if (db.engine, type) == ("postgres", "uuid") else ""
        column.type, sources[column] = type, db.lookup(column, mapping) + cast
    db.rebuild(family, sources)
