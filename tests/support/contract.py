"""What every back end does. The real node and the in-memory one both pass these tests.

A subclass gives the fixture `bench`, which has:

- `backend`, and `template`, the snapshot that machines begin from;
- `create(id, snapshot, stamp, spare=None, keys_of=None)`, the last being another machine's id;
- `write(id, text)` and `read(id)`, which reach a file of a running machine, and never sync;
- `low_on_disk()`, a context in which only the disk's reserve is left.
"""

import pytest

from previewer.common.certificates import CertificateAuthority, new_authority
from previewer.common.errors import Invalid, NoRoom, NotFound, Stopped
from previewer.common.protocol import DISK_ONLY, GIB, EgressRules, Mend, NewEgress, Stamp
from previewer.common.runtimes import has

RULES = EgressRules(allow=("api.example",))
STAMP = Stamp(revision=7, name="shop-pr-1")


def assert_resumed(started):
    """A runtime that saves no memory boots instead, and reports no loss."""
    boots = not has(started.machine.runtime, "saved memory")
    assert (started.booted, started.memory_lost) == (boots, None)


class BackendContract:
    @pytest.fixture
    def backend(self, bench):
        """It has one running machine, whose disk says `first`."""
        backend = bench.backend
        bench.create("one", bench.template.id, STAMP)
        bench.write("one", "first")
        yield backend
        for machine in backend.machines():
            backend.remove(machine.id)
        for snapshot in backend.snapshots():
            if not snapshot.template:
                backend.remove_snapshot(snapshot.id)

    def test_mending_leaves_a_sound_record_alone(self, backend):
        machine = backend.machine("one")
        backend.mend("one", Mend(shape=machine.shape, runtime=machine.runtime))
        assert backend.machine("one").stamp == STAMP

    def test_a_new_machine_runs_with_its_stamp_and_no_egress(self, bench, backend):
        machine = backend.machine("one")
        # The memory that it uses is measured anew for each answer.
        unmeasured = {"used_memory": 0}
        listed = [each.model_copy(update=unmeasured) for each in backend.machines()]
        assert listed == [machine.model_copy(update=unmeasured)]
        assert (machine.state, machine.stamp, machine.egress) == ("running", STAMP, EgressRules())
        assert (machine.shape, machine.runtime) == (bench.template.shape, backend.info().runtime)
        assert bench.template.template
        assert backend.template(machine.shape, print) == bench.template

    def test_what_is_not_there_is_not_found_and_can_be_removed(self, bench, backend):
        assert backend.machine("other") is None
        assert not backend.has_snapshot("other")
        for call, *arguments in (
            (backend.start,),
            (backend.sleep,),
            (backend.stop,),
            (backend.console,),
            (backend.snapshot,),
            (backend.stamp, STAMP),
            (backend.set_egress, NewEgress(rules=RULES)),
            (backend.reshape, bench.template.shape),
            (backend.capture, "saved"),
            (bench.create, "missing", STAMP),
        ):
            with pytest.raises(NotFound):
                call("other", *arguments)
        with pytest.raises(NotFound):
            backend.restore("one", "missing")
        backend.remove("other")
        backend.remove_snapshot("other")
        assert [each.id for each in backend.machines()] == ["one"]
        assert bench.read("one") == "first"

    def test_a_call_that_is_repeated_changes_nothing_more(self, bench, backend):
        saved = backend.capture("one", "saved")
        bench.write("one", "second")
        assert backend.capture("one", "saved") == saved == backend.snapshot("saved")
        assert bench.create("one", "saved", Stamp()).machine.stamp == STAMP
        assert not backend.start("one").booted
        assert bench.read("one") == "second"
        backend.restore("one", "saved")
        assert bench.read("one") == "first"

    def test_sleep_keeps_memory_and_a_stop_keeps_only_the_disk(self, bench, backend):
        for _ in range(2):
            backend.sleep("one")
            assert backend.machine("one").state == "asleep"
        assert backend.capture("one", "asleep").memory_lost is None
        assert backend.machine("one").state == "asleep"
        assert_resumed(backend.start("one"))

        backend.stop("one")
        backend.sleep("one")
        assert backend.machine("one").state == "stopped"
        assert backend.capture("one", "stopped").memory_lost == "The machine was not running."
        assert_resumed(backend.restore("one", "asleep"))
        started = backend.restore("one", "stopped")
        assert (started.booted, started.machine.state) == (True, "running")
        assert bench.read("one") == "first"

    @pytest.mark.parametrize("state", ["running", "asleep"])
    def test_a_disk_alone_has_unsynced_writes_and_leaves_the_machine_be(
        self, bench, backend, state
    ):
        if state == "asleep":
            backend.sleep("one")
        saved = backend.capture("one", "disk", disk_only=True)
        assert saved.memory_lost == DISK_ONLY and saved == backend.snapshot("disk")
        assert backend.machine("one").state == state
        if state == "asleep":
            assert_resumed(backend.start("one"))
        assert not backend.start("one").booted
        assert bench.read("one") == "first"

        bench.write("one", "second")
        assert backend.capture("one", "whole").memory_lost is None
        started = backend.restore("one", "disk")
        assert (started.booted, started.memory_lost) == (True, None)
        assert bench.read("one") == "first"
        assert_resumed(backend.restore("one", "whole"))
        assert bench.read("one") == "second"

    def test_a_clone_has_the_data_and_neither_the_stamp_nor_the_egress(self, bench, backend):
        backend.set_egress("one", NewEgress(rules=RULES))
        backend.capture("one", "saved")
        clone = bench.create("two", "saved", Stamp(name="copy")).machine
        assert (clone.stamp, clone.egress) == (Stamp(name="copy"), EgressRules())
        backend.remove_snapshot("saved")
        assert not backend.has_snapshot("saved")
        assert bench.read("two") == "first"
        bench.write("two", "second")
        assert bench.read("one") == "first"

    def test_a_spare_becomes_a_clone_only_with_the_same_snapshot_and_keys(self, bench, backend):
        template, stamp = bench.template.id, Stamp(name="taken")
        bench.create("spare", template, Stamp())
        bench.write("spare", "waiting")
        backend.capture("one", "saved")
        assert not bench.create("two", template, stamp, "spare").was_spare
        assert not bench.create("three", "saved", stamp, "spare", "spare").was_spare
        assert bench.read("three") == "first"

        started = bench.create("four", template, stamp, "spare", "spare")
        assert started.was_spare and backend.machine("spare") is None
        assert (started.machine.id, started.machine.stamp) == ("four", stamp)
        backend.remove("spare")
        assert bench.read("four") == "waiting"
        backend.sleep("four")
        assert_resumed(backend.start("four"))
        assert bench.read("four") == "waiting"

    @pytest.mark.parametrize("expected", ["saved", "other", "missing"])
    def test_a_restore_that_was_announced_is_like_any_other(self, bench, backend, expected):
        backend.capture("one", "saved")
        bench.write("one", "second")
        backend.capture("one", "other")
        bench.write("one", "third")
        backend.set_egress("one", NewEgress(rules=RULES))
        backend.capture("one", "undo", then_restore=expected)
        assert [each.id for each in backend.machines()] == ["one"]
        assert bench.read("one") == "third"

        assert_resumed(started := backend.restore("one", "saved"))
        assert (started.machine.stamp, started.machine.egress) == (STAMP, RULES)
        assert bench.read("one") == "first"
        backend.capture("one", "again")
        assert_resumed(backend.restore("one", "undo"))
        assert bench.read("one") == "third"

    def test_a_restore_keeps_the_present_stamp_and_egress(self, bench, backend):
        backend.capture("one", "saved")
        backend.stamp("one", newer := Stamp(revision=8))
        authority = CertificateAuthority(new_authority("guests"))
        backend.set_egress("one", NewEgress(rules=RULES, authority=authority.pem))
        machine = backend.restore("one", "saved").machine
        assert (machine.stamp, machine.egress) == (newer, RULES)
        assert machine.authority == authority.fingerprint

    def test_a_duplicate_outlives_the_snapshot_that_it_was_made_from(self, bench, backend):
        backend.capture("one", "saved")
        twin = backend.duplicate("saved", "twin")
        assert twin.id == "twin" and backend.snapshot("saved").id == "saved"
        bench.write("one", "second")
        backend.remove_snapshot("saved")
        assert backend.duplicate("saved", "twin") == twin
        with pytest.raises(NotFound):
            backend.duplicate("saved", "other")
        assert_resumed(backend.restore("one", "twin"))
        assert bench.read("one") == "first"

    def test_a_snapshot_outlives_its_machine_and_brings_it_back_closed(self, bench, backend):
        backend.set_egress("one", NewEgress(rules=RULES))
        backend.capture("one", "saved")
        backend.remove("one")
        assert backend.machines() == []
        assert [each.id for each in backend.snapshots() if not each.template] == ["saved"]
        machine = backend.restore("one", "saved").machine
        assert (machine.stamp, machine.egress) == (Stamp(), EgressRules())
        assert bench.read("one") == "first"

    def test_a_disk_only_grows_and_keeps_its_data(self, bench, backend):
        shape = bench.template.shape
        assert not backend.reshape("one", shape).booted
        with pytest.raises(Invalid):
            backend.reshape("one", shape.model_copy(update={"disk": shape.disk - GIB}))
        larger = shape.model_copy(update={"disk": shape.disk + GIB})
        started = backend.reshape("one", larger)
        assert (started.booted, started.machine.shape) == (True, larger)
        assert bench.read("one") == "first"

    def test_a_new_shape_does_not_hide_that_a_machine_had_stopped(self, bench, backend):
        shape = bench.template.shape
        backend.stop("one")
        with pytest.raises(Stopped):
            backend.reshape("one", shape.model_copy(update={"disk": shape.disk + GIB}))
        assert (backend.machine("one").state, backend.machine("one").shape) == ("stopped", shape)

    def test_a_low_disk_refuses_new_things_and_not_the_way_back(self, bench, backend):
        with bench.low_on_disk():
            with pytest.raises(NoRoom):
                backend.capture("one", "saved")
            with pytest.raises(NoRoom):
                bench.create("two", bench.template.id, STAMP)
            backend.capture("one", "saved", use_reserve=True)
            bench.write("one", "second")
            backend.restore("one", "saved")
        assert [each.id for each in backend.machines()] == ["one"]
        assert bench.read("one") == "first"
