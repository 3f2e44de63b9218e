"""Which checkpoints stay, and what they are called."""

from contextlib import closing

import pytest

from previewer.errors import Conflict
from previewer.model import Command, new_id
from previewer.previews import checkpoints
from previewer.previews.retention import (
    DISPLACED_KEPT,
    MAX_NAMED,
    ROUTINE_KEPT,
    expendable_at_expiry,
    kept_until,
)
from previewer.store import Store
from tests.support.records import preview, release, update


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "db")) as store:
        store.previews.add(preview(id="p", release=release()))
        yield store


def keep(store, reason, name=None, times=1):
    """As a worker does it. Returns the last one."""
    for _ in range(times):
        kept = checkpoints.keep(store, "p", release(), new_id(), reason, name or f"before-{reason}")
        checkpoints.prune(store, store.previews.get("p"))
    return kept


def names(store):
    return [each.name for each in store.checkpoints.all()]


def check_may_save(store, name):
    checkpoints.check_may_save(store, store.previews.get("p"), name)


@pytest.mark.parametrize("times", [5, 30])
@pytest.mark.parametrize("reason", ["restore", "migration", "rewind"])
def test_the_data_from_before_a_reset_outlasts_checkpoints_of_other_kinds(store, reason, times):
    reset = keep(store, "reset")
    keep(store, reason, times=times)
    assert store.checkpoints.last(name="before-reset") == reset
    assert not store.removals.count(id=reset.id)


@pytest.mark.parametrize(
    ("reason", "limit", "expiry"),
    [
        ("migration", ROUTINE_KEPT, " or expiry"),
        ("restore", DISPLACED_KEPT, ", or one more and expiry"),
    ],
)
def test_a_checkpoint_goes_when_its_rule_says_and_its_removal_is_on_record(
    store, reason, limit, expiry
):
    assert kept_until(reason) == f"until {limit} more {reason}s{expiry}"
    first = keep(store, reason)
    keep(store, reason, times=limit - 1)
    assert first.name in names(store) and not store.removals.count()
    keep(store, reason)
    assert first.name not in names(store)
    assert [(each.id, each.reason) for each in store.removals.all()] == [(first.id, "retention")]


@pytest.mark.parametrize("use", ["restored", "fallback", "asked for"])
def test_a_checkpoint_that_is_in_use_stays(store, use):
    first = keep(store, "migration")
    if use == "asked for":
        store.commands.add(Command(owner_id="p", kind="restore", name=first.name))
    else:
        update(store, "p", **{use: first.name})
    keep(store, "migration", times=ROUTINE_KEPT + 1)
    assert first.name in names(store)


def test_expiry_spares_named_checkpoints_and_the_last_displaced_data_of_each_kind(store):
    keep(store, "manual", "mine")
    for reason in ("reset", "migration", "restore", "restore"):
        keep(store, reason)
    dropped = expendable_at_expiry(store.checkpoints.all())
    assert [each.name for each in dropped] == ["before-migration", "before-restore"]


def test_an_automatic_name_is_never_used_again(store):
    given = [keep(store, "restore").name for _ in range(2 * DISPLACED_KEPT)]
    assert given[:2] == ["before-restore", "before-restore-2"]
    for each in store.checkpoints.all():
        checkpoints.remove(store, each, "a person removed it")
    given.append(keep(store, "restore").name)
    assert len(set(given)) == len(given)
    with pytest.raises(Conflict, match="earlier checkpoint"):
        check_may_save(store, "before-restore")


def test_a_persons_name_is_theirs_to_use_again_and_is_never_given_automatically(store):
    mine = keep(store, "manual", "before-reset")
    with pytest.raises(Conflict, match="already has a checkpoint"):
        check_may_save(store, mine.name)
    checkpoints.remove(store, mine, "a person removed it")
    assert keep(store, "reset").name == "before-reset-2"
    check_may_save(store, mine.name)
    assert keep(store, "manual", mine.name).name == mine.name


def test_named_checkpoints_are_refused_at_the_limit_and_never_dropped(store):
    for number in range(MAX_NAMED):
        keep(store, "manual", f"mine-{number}")
    with pytest.raises(Conflict, match=f"{MAX_NAMED} named"):
        check_may_save(store, "another")
    assert len(names(store)) == MAX_NAMED
