"""The choice of what a step acts on. Each function raises `Unfit` if there is nothing."""

from tests.oracle.schema import Unfit, listed
from tests.oracle.values import KINDS

DATA = (*KINDS, "email")
STEPS = []


def step(function):
    """Register a step. It raises `Unfit` only before it has changed anything."""
    STEPS.append(function)
    return function


def require(condition):
    if not condition:
        raise Unfit


def one(random, choices):
    require(choices := list(choices))
    return random.choice(choices)


def take_column(db, random, *kinds, keyed=False, such=lambda column: True):
    """Take a column that has different values, which no other column of its table repeats."""
    table, column = one(
        random,
        (
            (t, c)
            for t in db.tables
            for c in t.columns
            if c.kind in kinds and not c.taken and (t.id or not keyed)
            if len({*c.values} - {None}) > 1 and such(c)
            if not any(c.values == other.values for other in t.columns if other is not c)
        ),
    )
    column.taken = True
    return table, column


def take_leaf(db, random):
    """Take a whole table to which nothing refers."""
    table = one(random, (each for each in db.tables if each.is_free and not db.references_to(each)))
    table.take()
    return table


def take_family(db, random):
    """Take a parent and all the tables that refer to it. Return it, them and the references."""

    def family(parent):
        return list(dict.fromkeys([parent, *(table for table, _ in db.references_to(parent))]))

    parents = (each for each in db.tables if db.references_to(each))
    parent = one(random, (each for each in parents if all(t.is_free for t in family(each))))
    for each in family(parent):
        each.take()
    return parent, family(parent), db.references_to(parent)


def some_rows(table, random, column=None):
    """Return a condition that some but not all rows meet, and their numbers.

    If a column is given, one of them has a value in it.
    """
    first = table.columns[0]
    held = sorted(
        {a for a, b in zip(first.values, (column or first).values, strict=True) if b is not None}
    )
    chosen = sorted(random.sample(held, random.randint(1, max(1, len(held) // 2))))
    rows = [row for row, each in enumerate(first.values) if each in chosen]
    return f"{first} IN ({listed(chosen)})", rows


def changed(column, values):
    """Count the column's values that are not among these in the same place."""
    return sum(old not in (None, new) for old, new in zip(column.values, values, strict=True))
