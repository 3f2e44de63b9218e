"""The fate of every value: kept, converted or lost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from previewer.server.comparisons.measure.account import Account
from previewer.server.comparisons.measure.hashes import HashFiles
from previewer.server.comparisons.measure.in_row import InRow, duplicate_of
from previewer.server.comparisons.measure.moves import Moves
from previewer.server.comparisons.measure.pairing import ColumnPair, TablePair
from previewer.server.comparisons.measure.references import Link
from previewer.server.comparisons.measure.relations import Relations


@dataclass
class Fates:
    # A column that has no account has kept every value.
    accounts: dict[ColumnPair, Account] = field(default_factory=dict)
    rekeyed: set[TablePair] = field(default_factory=set)
    # The references that were followed to their rows, each with its parent.
    parents: dict[ColumnPair, TablePair] = field(default_factory=dict)


def judge(files: HashFiles, tables: Sequence[TablePair], links: Sequence[Link]) -> Fates:
    """Settle each value by the first that fits: in its place, moved, converted, or else lost."""
    relations = Relations(files, tables, links)
    moves = Moves(files, relations.rows, links)
    fates = Fates(rekeyed=relations.rekeyed, parents=relations.parents)
    for table in tables:
        if table in relations.rows:
            fates.accounts |= _judge_table(files, table, relations, moves)
        unread = (each for each in table.columns if each.may_have_lost and each not in files)
        fates.accounts |= {each: _judge_by_sums(each) for each in unread}
    return fates


def _judge_table(
    files: HashFiles, table: TablePair, relations: Relations, moves: Moves
) -> dict[ColumnPair, Account]:
    to = relations.rows[table].to
    in_row = InRow(files, table, to)
    accounts = {
        each: in_row.open_account(each)
        for each in table.columns
        if each in files and (each.may_have_lost or (each.before and each in relations.parents))
    }
    if (
        (key := table.surrogate)
        and key in accounts
        and table in relations.rekeyed
        and key not in relations.parents
    ):
        # What such a key meant is in the references to it, and those have accounts of their own.
        accounts[key].keep(to >= 0)
    for column, account in accounts.items():
        in_row.find_moves(column, account)
    moves.settle(table, accounts)
    for column, account in accounts.items():
        in_row.find_conversions(column, account)
        in_row.close_account(column, account)
        if column in relations.parents and column.after:
            account.lost += Counter(repointed=relations.astray(column))
        # Only the counts are needed from here on, and all tables' rows together are many.
        account.gone = account.gone[:0].copy()
    return accounts


def _judge_by_sums(column: ColumnPair) -> Account:
    """Judge a column with no rows left, in a migration that gave no other column any value."""
    account, count = Account(np.zeros(0, np.bool_)), column.on("before").values
    if column.after is None and (twin := duplicate_of(column)):
        account.converted["duplicated"] = count
        account.moved_to.append(twin)
    else:
        account.lost["deleted" if column.after else "dropped"] = count
    return account
