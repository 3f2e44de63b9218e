"""The choice of a runtime, with the real drivers and none of their boots."""

import pytest

from previewer.errors import PreviewerError
from previewer.node.runtimes.gvisor.runtime import Gvisor
from previewer.node.runtimes.qemu import kvm, runtime
from previewer.node.runtimes.registry import Registry
from previewer.runtimes import RUNTIMES


@pytest.fixture
def choose(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "run", lambda *_: "QEMU emulator version 10.0.0")

    def choose(wanted, working=(), obstacle=None):
        monkeypatch.setattr(kvm, "device_obstacle", lambda: obstacle)
        monkeypatch.setattr(kvm, "boots", lambda _: "kvm" in working)
        monkeypatch.setattr(Gvisor, "boots", lambda *_: "gvisor" in working)
        return Registry(wanted, tmp_path, lambda: tmp_path)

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


def test_a_boot_is_tried_once(choose):
    choose("auto", ["gvisor"])
    assert choose("auto", ["kvm"]).default.name == "gvisor"


def test_one_that_is_named_and_cannot_run_is_refused(choose):
    with pytest.raises(PreviewerError, match="kvm cannot be used: no device"):
        choose("kvm", obstacle="no device")
