"""What the comment, the check and `diff` say of each outcome."""

import pytest

from previewer.cli.diff import describe
from previewer.common.config.settings import Settings
from previewer.server.comparisons.old_code import judge_paths
from previewer.server.model import ColumnChange, DatabaseChange, Risk, TableChange
from previewer.server.model.comparison import CONVERSIONS
from previewer.server.previews.losses import measured_loss
from previewer.server.pulls.check import check_of
from previewer.server.pulls.comment import render_comment
from tests.unit.server.pulls.test_comment import DROP, PRIVATE, SHOP, A, compared, render, stand


def column(name, lost=(), converted=(), **fields):
    lost, converted = dict(lost), dict(converted)
    defaults = {
        "change": "altered",
        "old_name": None,
        "type_before": "text",
        "type_after": "text",
        "moved_to": (),
        "values_lost": sum(lost.values()),
        "values_converted": sum(converted.values()),
    }
    return ColumnChange(name=name, lost_by=lost, converted_by=converted, **defaults | fields)


def table(name, *columns, **fields):
    defaults = {"change": "altered", "old_name": None, "rewritten": False, "locked": False}
    sizes = {"rows_before": 1200, "rows_after": 1200, "indexes": (), "constraints": ()}
    return TableChange(name=name, columns=columns, **sizes, **defaults | fields)


def of(*tables, unmeasured=None, **fields):
    database = DatabaseChange(engine="postgres", name="app", unmeasured=unmeasured, tables=tables)
    return compared(databases=[database], checkpoint="was", **fields)


def comment(comparison, **parts):
    return render(comparisons=[comparison], checkpoints=["was"], **parts)


def diff(comparison):
    found = comparison.model_dump() | {
        "outcome": comparison.outcome,
        "sha_before": A,
        "sha_after": A,
        "caveat": None,
        "forgeable": False,
        "conversions": {"swapped": CONVERSIONS["swapped"]},
        "old_code": {"tried": 0, "inconclusive": 2, "error": None, "paths": [], "untoured": True},
    }
    return "\n".join(describe(found))


SWAP = table(
    "users",
    column("first", converted={"swapped": 5}, moved_to=["users.last"]),
    column("last", converted={"swapped": 5}, moved_to=["users.first"]),
)
CAST = table("orders", column("at", converted={"retyped": 7}, type_before="int", type_after="date"))
LOSS = table("notes", column("body", {"dropped": 2}, change="dropped"))
UNREAD = table("remote", change="none", unmeasured="It could not be read.")
LOCKS = (
    table("big", rewritten=True, locked=True, writes_locked=True, bytes=3 * 2**20),
    table("indexed", change="none", writes_locked=True, bytes=8192),
    table("unlogged", locked=None, writes_locked=True),
)


def rekeyed(lost=()):
    reference = column("user_id", lost, refers_to="users", relation_holds=not lost)
    return table("users", rekeyed=True), table("orders", reference)


@pytest.mark.parametrize(
    ("comparison", "words", "title"),
    [
        (of(SWAP, UNREAD, LOSS, unmeasured="One."), "lost data", "loses data"),
        (of(SWAP, UNREAD, unmeasured="One."), "were measured only in part", "not be measured"),
        (of(SWAP), "converted", "converts values"),
        (of(*rekeyed(), skipped=["redis"]), "lost no values", "is ready"),
        (compared(databases=(), skipped=["redis"]), "could not be measured", "not be measured"),
    ],
    ids=["lost", "not measured", "converted", "kept", "only other stores"],
)
def test_the_worst_outcome_leads_and_only_what_is_kept_passes(comparison, words, title):
    status = stand(comparisons=[comparison], gated=True)
    public, private = (
        render_comment(Settings(), SHOP, status, ""),
        comment(comparison, privacy=PRIVATE),
    )
    assert all(f"The migrations of `aaaaaaa` {words}" in each for each in (public, private))
    assert not any(name in private for name in ("users", "notes", "remote", "redis"))
    check = check_of(status, public, None)
    assert title in check.title and (check.conclusion == "success") == (title == "is ready")


def test_no_loss_is_claimed_only_for_what_was_measured():
    comparison = of(*rekeyed(), skipped=["web's other files"])
    for said in comment(comparison), comment(comparison, privacy=PRIVATE):
        assert "lost no values** of this preview's measured data." in said
    assert "No measured value was lost." in diff(comparison)


@pytest.mark.parametrize(
    ("skipped", "counts"), [([], [0, 0, 0, 0]), (["web's other files"], [0, None, None, None])]
)
def test_a_statement_that_may_have_run_on_a_skipped_store_has_no_count(skipped, counts):
    users = table("users", column("empty", change="dropped"))
    notes = table("notes", column("body", change="none"), change="none")
    found = risks("column users.empty", "column notes.body", "column files.name", UPDATE)
    measured = [of(users, notes, skipped=skipped)]
    assert [measured_loss(each, found, measured) for each in found] == counts


def test_conversions_are_named_and_can_be_undone():
    said = comment(of(CAST, SWAP))
    assert (
        "converted 17 values.** Check that the data still means the same:\n\n"
        "- `users.first` and `users.last` have had their values swapped: 10 values converted\n"
        f"- `orders.at` (`int` → `date`) {CONVERSIONS['retyped']}: 7 values converted\n\n"
    ) in said
    assert "lost" not in said
    assert all("data back" in each for each in (said, comment(of(SWAP), privacy=PRIVATE)))


def test_new_keys_say_whether_rows_keep_their_parents():
    relation = " `orders.user_id` → `users`\n"
    assert f"- Each row still points to the same parent:{relation}" in comment(of(*rekeyed()))
    broken = comment(of(*rekeyed({"repointed": 9})))
    assert f"no longer point to the same parent:**{relation}" in broken and "still" not in broken


def test_locks_come_with_sizes():
    assert (
        "\n- Rewritten: `big` (1,200 rows, 3.0 MiB)\n"
        "- Locked against reads: `big` (1,200 rows, 3.0 MiB)\n"
        "- Locked against writes only: `indexed` (1,200 rows, 8.0 KiB)\n"
        "- Locked against writes, and perhaps reads: `unlogged` (1,200 rows)\n\n"
    ) in comment(of(*LOCKS))


def test_unmeasured_tables_are_named_even_if_stored_without_a_reason():
    said = comment(of(UNREAD, table("old", column("a", values_lost=None)), unmeasured="Two."))
    assert "table `remote`. It could not be read." in said and "table `old`. Its losses" in said


def test_names_stay_code_and_the_comment_stays_small():
    name = "@all <b>" + "`" * 10 + "é" * 4000
    fields = {
        "moved_to": [name] * 9,
        "refers_to": name,
        "type_before": name,
        "type_after": name[1:],
    }
    columns = [
        column(
            f"{name}{n}", {"nulled": 10**12}, {"reshaped": 10**12}, relation_holds=n % 2, **fields
        )
        for n in range(9)
    ]
    tables = [
        table(name, *columns, unmeasured="Why.", rekeyed=True, rewritten=True, **lock)
        for lock in [{"locked": each, "writes_locked": True} for each in (True, False, None)] * 5
    ]
    three = [of(*tables, unmeasured="Why.", skipped=[name] * 9) for _ in range(3)]
    said = render(comparisons=three)
    assert said.count("lost data") == 3 and len(said.encode()) < 30_000
    assert "@all" not in said.replace("`" * 11 + " @all", "").replace("….@all", "")


def risks(*details):
    kinds = {"column": "drop", "table": "drop", "field": "type change"}
    return [
        Risk(path=DROP.path, line=n, kind=kinds.get(each.split()[0], "data rewrite"), detail=each)
        for n, each in enumerate(details)
    ]


UPDATE, DELETE, RETYPE = "updates rows of users", "deletes rows of users", "field users.bio"
USERS = table(
    "users",
    column("name", {"dropped": 9}, change="dropped"),
    column("bio", {"deleted": 2, "truncated": 3}),
    column("empty", change="dropped"),
)


@pytest.mark.parametrize(
    ("details", "counts"),
    [
        ([UPDATE, UPDATE, "column users.name"], [None, None, 9]),
        ([DELETE, RETYPE, "column users.empty"], [2, 3, 0]),
        ([DELETE, DELETE], [None, None]),
        ([UPDATE, RETYPE, DELETE], [None, None, 2]),
        (["runs fix, which may change any row", DELETE, RETYPE], [None, None, None]),
        (["deletes rows of ?", DELETE], [None, None]),
        (["deletes rows of notes", DELETE], [None, 2]),
        (["table users", "table old_users"], [None, 4]),
    ],
)
def test_a_statement_gets_only_a_loss_that_is_its_own(details, counts):
    old = table("old_users", column("name", {"dropped": 4}, change="dropped"), change="dropped")
    found, measured = risks(*details), [of(USERS, LOSS, old)]
    assert [measured_loss(each, found, measured) for each in found] == counts


@pytest.mark.parametrize(
    ("statuses", "words"),
    [
        ([(302, 302), (401, 401), (403, 403), (200, 302)], "Nothing was learned"),
        (
            [(302, 302), (200, 200)],
            "at 1 path on the new schema, and only redirects or refuses at 1",
        ),
        ([(302, 500), (403, None), (302, 302), (200, 200)], "at 2 of 3 paths"),
    ],
)
def test_only_paths_that_said_something_are_counted(statuses, words):
    before, after = (dict(zip("abcd", each, strict=False)) for each in zip(*statuses, strict=True))
    assert words in comment(of(LOSS, old_code=judge_paths(A, before, after)))


def test_diff_shows_all_of_it():
    said = diff(of(SWAP, UNREAD, *LOCKS, *rekeyed(), unmeasured="One."))
    for words in (
        "nothing behind a login was tried",
        "aaaaaaa. Not everything was measured",
        "first: altered, text, moved to users.last, values converted (swapped): 5",
        "remote: unchanged, rows 1,200 -> 1,200\n    Not measured. It could not be read.",
        "indexed: unchanged, rows 1,200 -> 1,200, 8,192 bytes before, locked against writes only",
        "each row still points to the same row of users",
        "Nothing was learned",
    ):
        assert words in said


def test_a_risk_has_no_count_if_there_was_no_sql_database():
    risk = Risk(kind="drop", path="m.sql", line=1, detail="table users")
    found = compared(databases=(), skipped=["redis"], migrations={"m.sql": "1"})
    assert measured_loss(risk, [risk], [found]) is None


def test_a_conversion_is_in_the_title_although_another_table_was_not_measured():
    status = stand(comparisons=[of(SWAP, UNREAD, unmeasured="One.")])
    assert "converts values" in check_of(status, "", None).title


def test_the_comment_says_what_an_earlier_release_did_not_look_for():
    for parts in ({}, {"privacy": PRIVATE}):
        assert "did not look for swaps" in comment(of(table("users"), format=1), **parts)
        assert "earlier release" not in comment(of(table("users")), **parts)
