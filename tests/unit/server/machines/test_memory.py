import pytest

from previewer.common.errors import NoRoom
from previewer.server.machines.gates import Gates
from previewer.server.machines.memory import Memory
from previewer.server.runloop.deadline import Deadline, Unwanted


@pytest.fixture
def full():
    """Three machines fill the budget. Whichever is asked to sleep does so at once."""
    gates, slept = Gates(print), []

    def sleep(id):
        slept.append(id)
        memory.note(id, 0)

    memory = Memory(lambda: 3, gates.last_used, sleep)
    for id in "bac":
        memory.note(id, 1)
        gates.reopen(id)
    return memory, slept


def test_as_few_as_needed_sleep_and_the_least_recently_used_first(full):
    memory, slept = full
    memory.reserve("new", 2, Deadline())
    assert slept == ["b", "a"]


def test_a_build_is_never_put_to_sleep(full):
    memory, slept = full
    with memory.pinned("b"), pytest.raises(Unwanted):
        memory.reserve("new", 3, Deadline(lambda: True))
    assert slept == ["a", "c"]


def test_a_machine_that_could_never_fit_is_refused_and_disturbs_nobody(full):
    memory, slept = full
    with pytest.raises(NoRoom, match="awake_memory"):
        memory.reserve("new", 4, Deadline())
    assert not slept


def test_overcommit_admits_more_machines_but_no_larger_one():
    asked = []
    memory = Memory(lambda: 2, lambda id: None, asked.append, overcommit=2.0)
    for id in "abcd":
        memory.reserve(id, 1, Deadline())
    assert not asked
    with pytest.raises(Unwanted):
        memory.reserve("e", 1, Deadline(lambda: True))
    with pytest.raises(NoRoom):
        memory.reserve("large", 3, Deadline())


def test_a_host_that_is_short_of_memory_sheds_enough_at_once_and_only_once():
    asked = []
    memory = Memory(lambda: 40, lambda id: None, asked.append, overcommit=2.0)
    for id in "abcdefgh":
        memory.note(id, 10)
    assert not memory.relieve(-5)
    assert memory.relieve(15) and not memory.relieve(15)
    assert len(asked) == 3


@pytest.mark.parametrize(("size", "sleepers"), [(1, 0), (2, 1), (9, 2)])
def test_a_machine_that_outgrows_its_size_counts_as_what_it_uses(size, sleepers):
    asked = []
    memory = Memory(lambda: 3, lambda id: None, asked.append)
    for id in "abc":
        memory.note(id, 1)
    memory.revise({"c": size})
    assert len(asked) == sleepers


@pytest.mark.parametrize(
    "take",
    [
        lambda memory: memory.reserve("new", 1, Deadline(lambda: True)),
        lambda memory: memory.take_free("new", 1),
        lambda memory: memory.note("new", 1),
        lambda memory: not memory.relieve(1),
    ],
)
def test_borrowed_memory_is_anyones_at_once_and_only_the_borrower_gives_way(take):
    asked = []
    memory = Memory(lambda: 2, lambda id: None, asked.append)
    memory.note("preview", 1)
    assert memory.borrow("spare", 1) and not memory.borrow("second", 1)
    assert not (memory.relieve(0) or memory.must_sleep("spare"))
    assert take(memory) is not False
    assert asked == ["spare"] and memory.must_sleep("spare")
