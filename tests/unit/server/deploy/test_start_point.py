"""Which data a deploy begins from, and which checkpoints are kept for that."""

from hypothesis import given
from hypothesis import strategies as st

from previewer.server.deploy.start_point import choose_start_point
from previewer.server.model import Checkpoint
from previewer.server.previews.retention import NEWEST_KEPT, expendable
from previewer.server.source.commit import Commit
from tests.support.fuzzing import must_reach, reached
from tests.support.records import B, preview, project, release


def migrations(*names):
    """`2b` is the second migration, in its version b."""
    return {f"migrations/{name[0]}.sql": name for name in names}


def checkpoint(name, *applied, reason="migration"):
    saved = release(migrations=migrations(*applied))
    return Checkpoint(preview_id="p", name=name, reason=reason, release=saved)


def begin(applied, wanted, checkpoints=(), text="", reset=False):
    serving = preview(release=release(migrations=migrations(*applied)))
    commit = Commit.of(B, project(text), migrations(*wanted))
    return choose_start_point(serving, commit, checkpoints, lambda: None, reset=reset)


SAVED = [
    checkpoint("empty"),
    checkpoint("old", "1a"),
    checkpoint("new", "1a"),
    checkpoint("two", "1a", "2a"),
]


def test_new_migrations_go_on_the_present_data():
    start = begin(["1a"], ["1a", "2a"], SAVED)
    assert (start.release.migrations, start.displaces) == (migrations("1a"), None)


def test_an_edit_a_rename_or_a_removal_rewinds_to_the_newest_checkpoint_that_fits():
    for wanted in (["1a", "2b"], ["1a", "3a"], ["1a"]):
        start = begin(["1a", "2a"], wanted, SAVED)
        assert (start.source.name, start.displaces) == ("new", "rewind")
        assert start.rewind.paths == ("migrations/2.sql",)


def test_with_no_checkpoint_that_fits_it_starts_afresh():
    start = begin(["1a"], ["1b"], SAVED[1:])
    assert (start.source, start.rewind.target) == (None, None)


def test_a_rewind_neither_changes_the_version_of_postgres_nor_goes_back_to_another():
    old, new = (f'machine.services = ["postgres={each}"]' for each in (16, 17))
    other = Checkpoint(preview_id="p", name="other", reason="reset", release=release(text=old))
    commit = Commit.of(B, project(new), migrations("1b"))

    def source(text):
        serving = preview(release=release(text=text, migrations=migrations("1a")))
        saved = [SAVED[0], other]
        return choose_start_point(serving, commit, saved, lambda: None, reset=False).source

    assert source(new).name == "empty"
    assert source(old).postgres == 16


def test_a_project_may_keep_its_data_on_an_edit():
    assert begin(["1a"], ["1b"], SAVED, '[preview]\non_migration_edit = "keep"').rewind is None


def test_naming_other_files_as_migrations_is_no_edit():
    assert begin(["1a"], ["1a"], SAVED, '[preview]\nmigrations = ["db/"]').rewind is None


def test_a_reset_keeps_the_present_data_and_uses_no_checkpoint():
    start = begin(["1a"], ["1a"], SAVED, reset=True)
    assert (start.source, start.displaces) == (None, "reset")


def test_automatic_checkpoints_are_bounded():
    saved = [checkpoint(str(n), "1a") for n in range(30)]
    assert expendable(saved, release(migrations=migrations("1a"))) == saved[:-NEWEST_KEPT]


ALL = ["1a", "2a", "3a", "4a"]
subsets = st.lists(st.sampled_from(ALL), unique=True)
reasons = st.sampled_from(["manual", "migration", "rewind", "restore", "reset"])


@must_reach
@given(st.lists(st.tuples(subsets, reasons), min_size=2 * NEWEST_KEPT, max_size=25), subsets)
def test_retention_spares_names_the_newest_and_every_rewind_target(history, wanted):
    saved = [checkpoint(str(n), *had, reason=why) for n, (had, why) in enumerate(history)]
    removed = expendable(saved, release(migrations=migrations(*ALL)))
    left = [each for each in saved if each not in removed]
    assert all(each.reason != "manual" for each in removed)
    assert left[-NEWEST_KEPT:] == saved[-NEWEST_KEPT:]
    assert begin(ALL, wanted, left).rewind == begin(ALL, wanted, saved).rewind
    reached(removed)
