import sqlite3
import threading
import weakref
from contextlib import closing, suppress

import pytest

from previewer.common.errors import Conflict
from previewer.server.model import Removal, Repository, now
from previewer.server.store import Store
from tests.support.records import preview, release, update


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "db")) as store:
        yield store


def test_a_record_comes_back_as_it_was_stored(store, tmp_path):
    stored = preview(
        name="0755", release=release(text='[steps]\nz = "1"\na = "2"'), error="'); DROP TABLE x"
    )
    store.previews.add(stored)
    with closing(Store(tmp_path / "db")) as reopened:
        found = reopened.previews.get(stored.id)
    assert found.model_dump() == stored.model_dump()
    assert list(found.status.release.project.steps) == ["z", "a"]


def test_a_row_is_decoded_once_and_its_earlier_versions_are_let_go(store):
    id = store.previews.add(preview()).id
    assert store.previews.get(id) is store.previews.get(id)
    earlier = weakref.ref(store.previews.get(id))
    assert store.previews.update(id, name="other").name == "other"
    assert earlier() is None


def test_a_row_that_nobody_reads_is_let_go_in_time(store, monkeypatch):
    monkeypatch.setattr("previewer.server.store.table.REMEMBER_SECONDS", 0)
    earlier = weakref.ref(store.previews.get(store.previews.add(preview()).id))
    assert earlier()
    store.previews.delete()
    store.previews.get(store.previews.add(preview()).id)
    assert earlier() is None


def test_a_name_is_free_again_only_once_its_preview_is_removed(store):
    first = store.previews.add(preview())
    with pytest.raises(sqlite3.IntegrityError):
        store.previews.add(preview())
    update(store, first.id, removed_at=now())
    assert store.previews.add(preview()).id == store.previews.last(name="shop").id


def test_a_failed_transaction_writes_nothing_and_calls_nobody(store):
    called = []
    with pytest.raises(ZeroDivisionError), store.transaction():
        store.previews.add(preview())
        store.after_commit(lambda: called.append(True))
        raise ZeroDivisionError
    assert (store.previews.all(), called) == ([], [])


def test_other_threads_read_past_an_open_transaction_without_seeing_it(store):
    counts = []
    with store.transaction():
        store.previews.add(preview())
        reader = threading.Thread(target=lambda: counts.append(store.previews.count()))
        reader.start()
        reader.join()
        counts.append(store.previews.count())
    assert counts == [0, 1]


def test_a_renamed_repository_keeps_the_name_that_admitted_it(store):
    for name in ("acme/a", "acme/b"):
        stored = store.repositories.put(
            Repository(id="1", full_name=name, clone_url="", default_branch="main", private=False)
        )
    assert (stored.full_name, stored.first_name) == ("acme/b", "acme/a")


def test_a_database_from_a_newer_version_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.execute("PRAGMA user_version = 999")
    with pytest.raises(Conflict, match="version 999"):
        Store(tmp_path / "db")


def test_a_block_that_raises_changes_nothing_although_an_outer_one_goes_on(tmp_path):
    called = []
    with closing(Store(tmp_path / "nested.db")) as store:
        with store.transaction():
            store.removals.add(Removal(id="before", reason=""))
            with suppress(Conflict), store.transaction():
                store.removals.add(Removal(id="refused", reason=""))
                store.after_commit(lambda: called.append("refused"))
                raise Conflict("No.")
            store.after_commit(lambda: called.append("after"))
        assert (store.removals.ids(), called) == (["before"], ["after"])
