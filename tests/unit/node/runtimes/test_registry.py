"""The choice of a runtime, with the real drivers and none of their boots."""

import platform

import pytest

from previewer.common.errors import PreviewerError, Unavailable, Unsupported
from previewer.common.runtimes import RUNTIMES
from previewer.node import host
from previewer.node.runtimes import Defect, defects
from previewer.node.runtimes.container import support
from previewer.node.runtimes.gvisor import registers
from previewer.node.runtimes.gvisor.runtime import Gvisor
from previewer.node.runtimes.qemu import kvm, runtime
from previewer.node.runtimes.registry import Registry


@pytest.fixture
def choose(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "run", lambda *_: "QEMU emulator version 10.0.0")
    monkeypatch.setattr(support, "find_lack", lambda: None)

    def choose(wanted, working=(), obstacle=None, trial=lambda _: None, **options):
        monkeypatch.setattr(registers, "find_defect", trial)
        monkeypatch.setattr(kvm, "device_obstacle", lambda: obstacle)
        monkeypatch.setattr(kvm, "boots", lambda _: "kvm" in working)
        monkeypatch.setattr(Gvisor, "boots", lambda *_: "gvisor" in working)
        return Registry(wanted, tmp_path, lambda: tmp_path, **options)

    return choose


@pytest.mark.parametrize("name", RUNTIMES)
def test_each_runtime_has_a_driver(choose, name):
    assert choose(name).default.name == name


@pytest.mark.parametrize(
    ("wanted", "working", "obstacle", "chosen"),
    [
        ("auto", ["kvm", "gvisor"], None, "kvm"),
        ("auto", ["kvm", "gvisor"], "no device", "gvisor"),
        ("auto", ["gvisor"], None, "gvisor"),
        ("auto", [], None, "emulation"),
        ("microvm", ["gvisor"], None, "emulation"),
    ],
)
def test_the_best_that_boots_is_chosen(choose, wanted, working, obstacle, chosen):
    assert choose(wanted, working, obstacle).default.name == chosen


def test_gvisor_is_not_chosen_on_a_kernel_that_cannot_map_its_disks_ids(choose, monkeypatch):
    monkeypatch.setattr(platform, "release", lambda: "5.10.0-33-amd64")
    registry = choose("auto", ["gvisor"])
    assert registry.default.name == "emulation" and "Linux 5.12" in registry.reason


@pytest.mark.parametrize(("working", "default"), [(["gvisor"], "gvisor"), ([], "emulation")])
def test_a_container_is_never_the_default_of_auto_and_is_had_on_request(choose, working, default):
    registry = choose("auto", working, containers_allowed=True)
    assert [registry.for_new(each).name for each in (None, "container")] == [default, "container"]
    with pytest.raises(Unavailable):
        registry.for_new("kvm")
    assert not choose("auto", working).on_request


def test_a_host_that_lacks_crun_offers_no_container_and_says_why(choose, monkeypatch):
    monkeypatch.setattr(support, "find_lack", lambda: Defect("crun is not installed", "Get it."))
    registry = choose("gvisor", containers_allowed=True)
    assert not registry.on_request and "crun" in registry.refusal("container").message
    with pytest.raises(PreviewerError, match="container cannot be used: crun"):
        choose("container", containers_allowed=True)


def test_a_boot_is_tried_once(choose):
    choose("auto", ["gvisor"])
    assert choose("auto", ["kvm"]).default.name == "gvisor"


def test_one_that_is_named_and_cannot_run_is_refused(choose):
    with pytest.raises(PreviewerError, match="kvm cannot be used: no device"):
        choose("kvm", obstacle="no device")


def loses_registers(program):
    return registers.LOST


def gives_no_verdict(program):
    raise PreviewerError("It took too long.")


def test_gvisor_is_not_chosen_with_a_defect_until_that_is_gone(choose, tmp_path):
    registry = choose("auto", ["gvisor"], trial=loses_registers)
    assert registry.default.name == "emulation" and "vector registers" in registry.reason
    assert defects.last_found("gvisor", tmp_path) == registers.LOST
    assert choose("auto", ["gvisor"]).default.name == "gvisor"
    assert defects.last_found("gvisor", tmp_path) is None


def test_a_named_runtime_with_a_defect_is_refused(choose):
    with pytest.raises(Unsupported, match="vector registers") as refusal:
        choose("gvisor", trial=loses_registers)
    assert "Update the host's kernel" in refusal.value.hint


def test_a_trial_with_no_verdict_is_no_pass_and_no_defect(choose):
    assert "did not finish" in choose("auto", ["gvisor"], trial=gives_no_verdict).reason
    assert choose("gvisor", trial=gives_no_verdict).default.name == "gvisor"
    assert choose("auto", ["gvisor"], trial=loses_registers).default.name == "emulation"


@pytest.mark.parametrize("changed", ["release", "version", "processor"])
def test_a_pass_holds_until_the_kernel_or_the_processor_changes(choose, monkeypatch, changed):
    choose("auto", ["gvisor"])
    assert choose("auto", ["gvisor"], trial=loses_registers).default.name == "gvisor"
    if changed == "processor":
        other = host.processor() | {"flags": "avx amx_tile"}
        monkeypatch.setattr(host, "processor", lambda: other)
    else:
        monkeypatch.setattr(platform, changed, lambda: "another")
    assert choose("auto", ["gvisor"], trial=loses_registers).default.name == "emulation"
