import shutil
from types import SimpleNamespace

import pytest

from previewer.errors import NoRoom, PreviewerError
from previewer.node import records
from previewer.node.cgroups import HYPERVISOR_MEMORY, Cgroup
from previewer.node.console import TAIL, Console
from previewer.node.pool import Pool
from previewer.protocol import DISK_RESERVE, GIB, Shape


def test_the_console_keeps_a_bounded_tail(tmp_path):
    console = Console(tmp_path / "console.log")
    for number in range(500):
        console.write(b"\xff" * 1000 + b"\nline %d\n" % number)
    assert console.last_lines(1) == "line 499"
    assert (tmp_path / "console.log").stat().st_size <= 2 * TAIL


def test_a_roomy_pool_on_a_full_disk_has_no_room(tmp_path, monkeypatch):
    pool = Pool(tmp_path)
    free = {pool.root: 100 * GIB, tmp_path: DISK_RESERVE - 1}
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free[path]))
    with pytest.raises(NoRoom, match="reserved"):
        pool.require_room()


def test_a_record_from_a_newer_version_is_refused_by_name(tmp_path):
    (tmp_path / records.RECORD).write_text('{"format": 2}')
    with pytest.raises(PreviewerError, match="newer version"):
        records.read(records.MachineRecord, tmp_path)


def test_limits_are_written_in_cgroup_v2s_terms(tmp_path):
    (tmp_path / "cgroup.controllers").touch()
    Cgroup("node", tmp_path).child("one").create(
        Shape(image="default", cpus=2, memory=GIB, disk=2 * GIB), 256
    )
    assert "+memory" in (tmp_path / "node/cgroup.subtree_control").read_text()
    assert (tmp_path / "node/one/memory.max").read_text() == str(GIB + HYPERVISOR_MEMORY)
    assert (tmp_path / "node/one/cpu.max").read_text() == "300000 100000"
