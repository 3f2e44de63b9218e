"""Steps that destroy information. Each picks data in which it is sure to."""

from tests.oracle import shapes
from tests.oracle.picking import (
    DATA,
    changed,
    one,
    some_rows,
    step,
    take_column,
    take_family,
    take_leaf,
)


def _lose(db, table, column, count):
    if count:
        db.expect(table, column, "lost", count)


def _overwrite(db, table, column, values):
    """Expect these new values' losses. Without a key, which rows changed is not defined."""
    count = changed(column, values)
    assert count, "The step does no harm."
    db.expect(table, column, "lost", count if table.key else None)


def _mapped(column, function):
    return [None if each is None else function(each) for each in column.values]


def _merges(function):
    """Return a test of whether the function gives two different values of a column one result."""
    return lambda column: len({*_mapped(column, function)}) < len({*column.values})


@step
def drop_column(db, random):
    table, column = take_column(db, random, *DATA, "reference")
    db.drop_column(table, column)
    _lose(db, table, column, column.present())


@step
def drop_and_add_another(db, random):
    table, column = take_column(db, random, *DATA)
    db.drop_column(table, column)
    db.add_column(table, "other", column.type)
    _lose(db, table, column, column.present())


@step
def drop_table(db, random):
    db.tables.remove(table := take_leaf(db, random))
    db.run(f"DROP TABLE {table}")
    for each in table.stored:
        _lose(db, table, each, each.present())


@step
def delete_rows(db, random):
    table = take_leaf(db, random)
    condition, rows = some_rows(table, random) if random.random() < 0.8 else ("1 = 1", None)
    db.run(f"DELETE FROM {table} WHERE {condition}")
    for each in table.stored:
        _lose(db, table, each, each.present(rows))


@step
def set_null(db, random):
    # Empty text that becomes NULL is a conversion.
    table, column = take_column(
        db, random, *DATA, "reference", such=lambda c: not {"", " ", b""} & {*c.values}
    )
    condition, rows = some_rows(table, random, column)
    db.run(f"UPDATE {table} SET {column} = NULL WHERE {condition}")
    _overwrite(db, table, column, [None if n in rows else v for n, v in enumerate(column.values)])


@step
def truncate_text(db, random):
    table, column = take_column(
        db, random, "person", "email", "token", "digits", such=_merges(lambda v: v[:2])
    )
    if random.random() < 0.5:
        db.retype(table, column, "varchar(2)", f"substr({column}, 1, 2)")
    else:
        db.run(f"UPDATE {table} SET {column} = substr({column}, 1, 2)")
    _overwrite(db, table, column, _mapped(column, lambda value: value[:2]))


@step
def round_prices(db, random):
    table, column = take_column(db, random, "price", such=lambda c: changed(c, _mapped(c, round)))
    db.retype(table, column, random.choice(["integer", "decimal(10,0)"]), f"round({column})")
    _overwrite(db, table, column, _mapped(column, round))


@step
def timestamp_to_date(db, random):
    table, column = take_column(db, random, "created")
    db.retype(table, column, "date", f"date({column})")
    _overwrite(db, table, column, _mapped(column, lambda value: f"{value[:10]} 00:00:00"))


@step
def merge_values(db, random):
    table, column = take_column(
        db, random, "status", "stage", such=lambda c: {"open", "draft"} <= {*c.values}
    )
    db.run(f"UPDATE {table} SET {column} = 'draft' WHERE {column} = 'open'")
    _overwrite(db, table, column, _mapped(column, lambda value: value.replace("open", "draft")))


@step
def merge_while_retyping(db, random):
    table, column = take_column(
        db, random, "status", such=lambda c: {"open", "draft"} <= {*c.values}
    )
    db.retype(table, column, "integer", db.lookup(column, {"draft": 0, "open": 0, "closed": 1}))
    db.expect(table, column, "lost")


@step
def overwrite_with_constant(db, random):
    table, column = take_column(db, random, "amount", "active", "price")
    value = True if column.kind == "active" else 1
    db.run(f"UPDATE {table} SET {column} = {value}")
    _overwrite(db, table, column, [value] * len(column.values))


@step
def swap_columns(db, random):
    free = [(t, {c.kind: c for c in t.columns if not c.taken}) for t in db.tables]
    table, kinds = one(random, (each for each in free if {"email", "person"} <= each[1].keys()))
    first, second = kinds["email"], kinds["person"]
    db.rebuild([table], {first: second, second: first})
    for each in (first, second):
        each.taken = True
        db.expect(table, each, "swapped" if each.present() else "not lost")


@step
def shuffle_column(db, random):
    table, column = take_column(
        db, random, "email", "person", "amount", "active", "reference", keyed=True
    )
    values = column.values[1:] + column.values[:1]
    source = db.lookup(table.id, dict(zip(table.id.values, values, strict=True)))
    db.run(f"UPDATE {table} SET {column} = {source}")
    _overwrite(db, table, column, values)


@step
def repoint_references(db, random):
    table, column = take_column(db, random, "reference")
    column.parent.id.taken = True
    owner = random.choice(column.parent.id.values)
    db.run(f"UPDATE {table} SET {column} = {owner} WHERE {column} IS NOT NULL")
    _overwrite(db, table, column, _mapped(column, lambda _: owner))


@step
def dangle_references(db, random):
    table, column = take_column(db, random, "reference")
    column.parent.id.taken = True
    db.unlink(table, column)
    column.parent = None
    db.run(f"UPDATE {table} SET {column} = {column} + 7000")
    _overwrite(db, table, column, _mapped(column, lambda value: value + 7000))


def _rekey_wrongly(db, random, style, target):
    """Give a parent new keys. In one reference, `target` says which old key each row now means."""
    parent, family, references = take_family(db, random)
    type, keys = shapes.new_keys(db, random, parent, style)
    mappings = dict.fromkeys([parent.id, *(each for _, each in references)], keys)
    table, column = random.choice(references)
    meant = {each: target(keys, each, column) for each in keys}
    mappings[column] = {each: keys[meant[each]] for each in keys}
    shapes.rekey(db, family, type, mappings)
    if count := changed(column, _mapped(column, meant.get)):
        # A row of a join table is known only by its references, so any column may take the blame.
        for each in table.stored if column.kind == "pair" else ():
            db.expect(table, each, "any")
        db.expect(table, column, "lost", count if table.id else None)
        db.expect(parent, parent.id, "any")
        if column.kind == "pair":
            db.expect(table, column, "lost in its table")


@step
def uuids_with_wrong_owners(db, random):
    def target(keys, key, column):
        # One owner for all would break a join table's key.
        order = list(keys)
        return order[order.index(key) - 1] if column.kind == "pair" else order[0]

    _rekey_wrongly(db, random, "uuid", target)


@step
def renumber_and_forget_a_reference(db, random):
    _rekey_wrongly(db, random, "shuffle", lambda keys, key, _: {b: a for a, b in keys.items()}[key])


@step
def move_with_wrong_link(db, random):
    table, column = take_column(db, random, "email", "person", "price", "created", keyed=True)
    ids = table.id.values
    link = db.lookup(table.id, dict(zip(ids, ids[1:] + ids[:1], strict=True)))
    shapes.move_to_child(db, table, column, link)
    db.expect(table, column, "lost")


@step
def move_some_rows(db, random):
    table, column = take_column(db, random, *DATA, keyed=True)
    condition, rows = some_rows(table, random, column)
    shapes.move_to_child(db, table, column, condition=f"NOT {condition}")
    _lose(db, table, column, column.present(rows))


@step
def lookup_with_wrong_link(db, random):
    table, column = take_column(db, random, "status", "person", keyed=True)
    shapes.move_to_lookup(db, table, column, shift=1)
    db.expect(table, column, "lost")


@step
def join_table_with_one_owner(db, random):
    table, column = take_column(db, random, "reference", keyed=True)
    shapes.move_to_join_table(db, table, column, column.parent.id.values[0])
    db.expect(table, column, "lost")


@step
def copy_some_rows(db, random):
    table, column = take_column(db, random, *DATA, keyed=True)
    condition, rows = some_rows(table, random, column)
    db.add_column(table, "copy", column.type, f"CASE WHEN NOT {condition} THEN {column} END")
    db.drop_column(table, column)
    # Empty text that becomes NULL is a conversion.
    if any(column.values[row] in ("", " ", b"") for row in rows):
        db.expect(table, column, "any")
    else:
        _lose(db, table, column, column.present(rows))
