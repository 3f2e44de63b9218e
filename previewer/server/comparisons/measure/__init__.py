"""What a migration did to a machine's databases, from surveys of the machine before and after.

survey -> pairing, references -> plan -> hashes -> relations, rows -> in_row, moves -> report
"""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from previewer.server.comparisons.measure.pairing import pair_databases
from previewer.server.comparisons.measure.plan import plan_reading
from previewer.server.comparisons.measure.references import links_in
from previewer.server.comparisons.measure.survey import Ask, Side, Unmeasured, take_survey
from previewer.server.model import DatabaseChange

# A function that resumes one side's snapshot. Only one side is open at a time, so one machine's
# memory is enough.
Open = Callable[[Side], AbstractContextManager[Ask]]


def compare(
    open_side: Open, scratch: Path, check: Callable[[], None]
) -> tuple[list[DatabaseChange], list[str]]:
    """Return each database's changes, and the names of the stores that are of other kinds."""
    # These load NumPy, which a server that compares nothing does without.
    from previewer.server.comparisons.measure.hashes import HashFiles
    from previewer.server.comparisons.measure.losses import judge
    from previewer.server.comparisons.measure.report import describe

    with open_side("before") as ask:
        before = take_survey(ask, None)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        with open_side("after") as ask:
            after = take_survey(ask, before)
            databases, skipped = pair_databases(before, after), {*before.skipped, *after.skipped}
            if not (databases or skipped):
                raise Unmeasured("The machine has no PostgreSQL, MariaDB or SQLite table.")
            tables = [table for each in databases for table in each.tables]
            plan = plan_reading(tables, links := links_in(tables))
            files = HashFiles(Path(folder), plan.wanted, check)
            files.load("after", ask)
        if files.needs("before"):
            with open_side("before") as ask:
                files.load("before", ask)
        fates = judge(files, [each for each in tables if each not in plan.too_large], links)
    return [describe(each, fates, plan.too_large) for each in databases], sorted(skipped)
