"""A seed's case, and the ways in which a verdict disagrees with it."""

from contextlib import suppress
from dataclasses import dataclass
from random import Random

from tests.oracle import harmful, harmless
from tests.oracle.picking import STEPS
from tests.oracle.schema import Unfit, generate
from tests.support.database_servers import ENGINES

_MODULES = (harmless.__name__, harmless.__name__, harmful.__name__)
_STANDARD_SQL = "SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES';\n"


@dataclass
class Case:
    engine: str
    schema: str
    # Each step's function, seed and SQL.
    steps: list
    expected: dict

    @property
    def names(self):
        return [function.__name__ for function, _, _ in self.steps]


def make_case(seed, engine=None, only=None):
    """`only` has those steps of the seed's whole case that are to stay."""
    engine, random = engine or ENGINES[seed % len(ENGINES)], Random(seed)
    database = generate(engine, random)
    case = Case(engine, database.script(), [], database.expected)

    def draw():
        for _ in range(200):
            module = random.choice(_MODULES)
            yield random.choice([s for s in STEPS if s.__module__ == module]), random.random(), ""

    wanted = random.randint(1, 3)
    for function, own_seed, _ in draw() if only is None else only:
        with suppress(Unfit):
            function(database, Random(own_seed))
            case.steps.append((function, own_seed, database.script()))
        if len(case.steps) == wanted:
            break
    return case


def disagreements(servers, case):
    start = _STANDARD_SQL if case.engine == "mariadb" else ""
    migration = "\n".join(sql for _, _, sql in case.steps)
    databases = servers.migrate(case.engine, start + case.schema, start + migration)
    tables = [table for each in databases for table in each.tables]
    found = [
        f"not measured: {each.unmeasured}" for each in (*databases, *tables) if each.unmeasured
    ]
    reported = {
        (table.old_name or table.name, column.old_name or column.name): column
        for table in tables
        for column in table.columns
        if "added" not in (table.change, column.change)
    }
    for place, (outcome, count) in case.expected.items():
        column = reported.get(place)
        beside = [each for (table, _), each in reported.items() if table == place[0]]
        if not _agrees(outcome, count, column, beside):
            wanted = f"{outcome} {count}" if count else outcome
            found.append(f"{'.'.join(place)}: expected {wanted}, reported {_words(column)}")
    return found


def _agrees(outcome, count, column, beside):
    # A column that did not change need not be listed.
    lost, converted = (column.values_lost, column.values_converted) if column else (0, 0)
    return {
        "any": True,
        "kept": lost == converted == 0,
        "not lost": lost == 0,
        "lost": bool(lost) and count in (None, lost),
        "lost in its table": any(each.values_lost for each in beside),
        "swapped": lost == 0 and bool(column and column.converted_by.get("swapped")),
    }[outcome]


def _words(column):
    if column and column.values_lost is None:
        return "not measured"
    causes = {"lost": column.lost_by, "converted": column.converted_by} if column else {}
    return ", ".join(f"{word} {each}" for word, each in causes.items() if each) or "kept"


def shrink(servers, seed, case, found):
    """Leave out steps for as long as the verdict still disagrees."""
    for left_out in case.steps if len(case.steps) > 1 else ():
        smaller = make_case(seed, case.engine, [s for s in case.steps if s is not left_out])
        if smaller.steps and (still := disagreements(servers, smaller)):
            return shrink(servers, seed, smaller, still)
    return case, found
