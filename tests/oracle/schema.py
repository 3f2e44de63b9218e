"""A model of a database, which writes the SQL for each change that is made to it."""

from dataclasses import dataclass, field
from itertools import count

from tests.oracle.values import KINDS, STATES, for_engine, literal

_TABLES = ("users", "posts", "order", "Line Items", "teams", "events", "tags")


class Unfit(Exception):
    """The database has nothing that this step can act on."""


@dataclass(eq=False)
class Named:
    name: str

    def __post_init__(self):
        self.origin = self.name

    def __str__(self):
        return f'"{self.name}"'


@dataclass(eq=False)
class Column(Named):
    type: str
    kind: str = ""
    # The values from before the migration.
    values: list = field(default_factory=list)
    parent: "Table | None" = None
    constraint: str | None = None
    formula: "Column | None" = None
    # Only one step acts on a column's values, so that the steps' answers are independent.
    taken: bool = False

    def present(self, rows=None):
        return sum(self.values[row] is not None for row in rows or range(len(self.values)))


@dataclass(eq=False)
class Table(Named):
    columns: list[Column]
    key: list[Column]

    @property
    def id(self):
        return self.key[0] if len(self.key) == 1 else None

    @property
    def stored(self):
        return [each for each in self.columns if not each.formula]

    @property
    def is_free(self):
        return not any(each.taken for each in self.columns)

    def take(self):
        for each in self.columns:
            each.taken = True


def listed(items):
    return ", ".join(map(str, items))


class Database:
    def __init__(self, engine):
        self.engine, self.tables, self.statements, self._numbers = engine, [], [], count(1)
        # By the first names of table and column: an outcome, and a count if that is defined.
        self.expected = {}

    def run(self, statement):
        self.statements.append(f"{statement};")

    def script(self):
        """Return the statements since the last call."""
        statements, self.statements = self.statements, []
        return "\n".join(statements)

    def fresh(self, word):
        return f"{word}_{next(self._numbers)}"

    def choose(self, *choices):
        return for_engine(self.engine, *choices)

    def expect(self, table, column, outcome, count=None):
        self.expected[table.origin, column.origin] = (outcome, count)

    def references_to(self, parent):
        return [(t, c) for t in self.tables for c in t.columns if c.parent is parent]

    def create(self, table, name=None):
        parts = []
        for each in table.columns:
            part = f"{each} {each.type}"
            if each.formula:
                part += f" GENERATED ALWAYS AS ({each.formula} * 2) STORED"
            if each.parent and self.engine == "sqlite":
                part += f" REFERENCES {each.parent} ({each.parent.id})"
            parts.append(part)
        parts += [f"PRIMARY KEY ({listed(table.key)})"] if table.key else []
        self.run(f"CREATE TABLE {name or table} ({listed(parts)})")

    def add_table(self, word, columns, key_size):
        table = Table(self.fresh(word), columns, columns[:key_size])
        table.take()
        self.tables.append(table)
        self.create(table)
        for each in columns:
            self.link(table, each)
        return table

    def add_column(self, table, word, type, value=None, parent=None):
        column = Column(self.fresh(word), type, parent=parent, taken=True)
        table.columns.append(column)
        inline = f" REFERENCES {parent} ({parent.id})" if parent and self.engine == "sqlite" else ""
        self.run(f"ALTER TABLE {table} ADD COLUMN {column} {type}{inline}")
        self.link(table, column)
        if value:
            self.run(f"UPDATE {table} SET {column} = {value}")
        return column

    def drop_column(self, table, column):
        self.unlink(table, column)
        table.columns.remove(column)
        self.run(f"ALTER TABLE {table} DROP COLUMN {column}")

    def link(self, table, column):
        if (parent := column.parent) and self.engine != "sqlite":
            column.constraint = self.fresh("fk")
            rule = f"FOREIGN KEY ({column}) REFERENCES {parent} ({parent.id})"
            self.run(f"ALTER TABLE {table} ADD CONSTRAINT {column.constraint} {rule}")

    def unlink(self, table, column):
        if column.constraint:
            self.run(f"ALTER TABLE {table} DROP CONSTRAINT {column.constraint}")
            column.constraint = None

    def links_of(self, tables):
        pairs = [(t, c) for t in self.tables for c in t.columns if c.parent]
        return [(t, c) for t, c in pairs if t in tables or c.parent in tables]

    def rebuild(self, tables, sources, order=""):
        """Copy tables to new ones. `sources` has an expression for each column that changes."""
        for pair in (links := self.links_of(tables)):
            self.unlink(*pair)
        for table in tables:
            self.create(table, new := self.fresh("new"))
            select = f"SELECT {listed(sources.get(each, each) for each in table.stored)}"
            self.run(f"INSERT INTO {new} ({listed(table.stored)}) {select} FROM {table}{order}")
            self.run(f"DROP TABLE {table}")
            self.run(f"ALTER TABLE {new} RENAME TO {table}")
        for pair in links:
            self.link(*pair)

    def retype(self, table, column, type, source=None):
        column.type = type
        if self.engine == "postgres":
            using = source or f"{column}::{type}"
            self.run(f"ALTER TABLE {table} ALTER {column} TYPE {type} USING {using}")
        elif self.engine == "mariadb" and not source:
            self.run(f"ALTER TABLE {table} MODIFY {column} {type}")
        else:
            self.rebuild([table], {column: source or column})

    def lookup(self, column, mapping):
        """Return an expression that maps a column's values."""
        cases = (
            f"WHEN {literal(self.engine, old)} THEN {literal(self.engine, new)}"
            for old, new in mapping.items()
        )
        return f"CASE {column} {' '.join(cases)} END"


def generate(engine, random):
    database = Database(engine)
    for name in random.sample(_TABLES, random.randint(2, 5)):
        database.tables.append(_table(database, name, random))
    if engine == "postgres":
        database.run(f"CREATE TYPE stage AS ENUM {STATES}")
    for table in database.tables:
        database.create(table)
        rows = zip(*(each.values for each in table.stored), strict=True)
        values = listed(f"({listed(literal(engine, each) for each in row)})" for row in rows)
        database.run(f"INSERT INTO {table} ({listed(table.stored)}) VALUES {values}")
        for each in table.stored:
            database.expect(table, each, "kept")
    for pair in database.links_of(database.tables):
        database.link(*pair)
    return database


def _table(database, name, random):
    parents, size = [each for each in database.tables if each.id], random.randint(8, 40)
    shape = random.choice(["keyed"] * 3 + ["join", "keyless"]) if parents else "keyed"
    table = Table(name, columns := [], [])

    def refer(name, parent, nulls=0.0):
        drawn = random.choices(parent.id.values, k=size)
        values = [None if random.random() < nulls else each for each in drawn]
        columns.append(Column(name, "integer", "reference", values, parent))

    if shape == "join":
        left, right = random.choices(parents, k=2)
        pairs = random.sample([(a, b) for a in left.id.values for b in right.id.values], size)
        for side, word, parent in ((0, "left_id", left), (1, "right_id", right)):
            columns.append(Column(word, "integer", "pair", [p[side] for p in pairs], parent))
        table.key = columns[:]
    elif shape == "keyless":
        columns.append(Column("batch", "integer", "batch", [row % 7 for row in range(size)]))
    else:
        ids = sorted(random.sample(range(1, size + random.choice([1, 1, size])), size))
        table.key = [Column("id", "integer", "id", ids)]
        # These distinct values tell the rows apart when their keys change.
        emails = [f"{each}@{name[:3]}.example" for each in random.sample(range(10**6), size)]
        columns += [table.id, Column("email", "varchar(80)", "email", emails)]
        if random.random() < 0.25:
            refer("parent_id", table, 0.3)
    if shape != "join" and parents:
        for word in ("owner_id", "editor")[: random.choice([0, 1, 1, 1, 2])]:
            refer(word, random.choice(parents), random.choice([0, 0.2]))
    for kind in random.sample(list(KINDS), random.randint(*(0, 1) if shape == "join" else (2, 7))):
        (draw, *types), nulls = KINDS[kind], random.choice([0, 0, 0.2, 0.5])
        values = [None if random.random() < nulls else draw(random) for _ in range(size)]
        columns.append(Column(kind, database.choose(*types), kind, values))
    if shape == "keyless":
        for each in columns:
            each.values += each.values[:3]
    elif shape == "keyed" and random.random() < 0.25:
        base = Column("half", "integer", "half", random.choices(range(500), k=size))
        columns += [base, Column("whole", "integer", "generated", formula=base)]
    return table
