import pytest

from previewer.common.protocol import GIB, Shape
from previewer.node.runtimes.container import runtime as container
from previewer.node.sandbox import HYPERVISOR
from previewer.node.sandbox.cgroups import HYPERVISOR_MEMORY, Cgroup

SHAPE = Shape(image="default", cpus=2, memory=GIB, disk=2 * GIB)


def test_limits_are_written_in_cgroup_v2s_terms(tmp_path):
    (tmp_path / "cgroup.controllers").touch()
    Cgroup("node", tmp_path).child("one").create(SHAPE, HYPERVISOR)
    assert "+memory" in (tmp_path / "node/cgroup.subtree_control").read_text()
    assert (tmp_path / "node/one/memory.max").read_text() == str(GIB + HYPERVISOR_MEMORY)
    assert (tmp_path / "node/one/cpu.max").read_text() == "300000 100000"


def test_a_container_gets_exactly_its_shape_and_its_guest_counts_as_members(tmp_path):
    (tmp_path / "cgroup.controllers").touch()
    cgroup, folder = Cgroup("node", tmp_path).child("one"), tmp_path / "node/one"
    cgroup.create(SHAPE, container.ALLOWANCE)
    assert (folder / "memory.max").read_text() == str(GIB)
    assert (folder / "cpu.max").read_text() == "200000 100000"

    (cgroup.guest / "docker").mkdir(parents=True)
    (folder / "cgroup.procs").write_text("7\n")
    (folder / "guest/docker/cgroup.procs").write_text("3\n")
    assert cgroup.members() == [7, 3]


def cgroup_with(root, version, files):
    """Return a cgroup whose memory controller has these files, and that controller's folder."""
    if version == 2:
        (root / "cgroup.controllers").touch()
    (folder := root / ("node/one" if version == 2 else "memory/node/one")).mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return Cgroup("node", root).child("one"), folder


@pytest.mark.parametrize(
    ("version", "file", "limit"),
    [(2, "memory.swap.max", "0"), (1, "memory.memsw.limit_in_bytes", str(GIB))],
)
def test_only_a_container_is_kept_out_of_swap(tmp_path, version, file, limit):
    cgroup, folder = cgroup_with(tmp_path, version, {file: "max"})
    cgroup.create(SHAPE, HYPERVISOR)
    assert (folder / file).read_text() == "max"
    cgroup.create(SHAPE, container.ALLOWANCE)
    assert (folder / file).read_text() == limit


@pytest.mark.parametrize(
    ("version", "files", "outgrown"),
    [
        (2, {"memory.stat": "anon 40\nfile 900\nshmem 60\n"}, False),
        (2, {"memory.stat": "anon 40\nshmem 61\n"}, True),
        (2, {"memory.stat": "anon 40\nshmem 60\n", "memory.swap.current": "1\n"}, True),
        (2, {"memory.events": "oom 1\noom_kill 1\n"}, True),
        (1, {"memory.stat": "cache 900\nrss 40\nshmem 60\nswap 0\n"}, False),
        (1, {"memory.stat": "rss 40\nshmem 60\nswap 1\n"}, True),
        (1, {"memory.oom_control": "under_oom 0\noom_kill 1\n"}, True),
        (1, {}, False),
    ],
)
def test_swap_and_a_kill_count_as_outgrowing_and_cache_does_not(tmp_path, version, files, outgrown):
    assert cgroup_with(tmp_path, version, files)[0].has_outgrown(100) == outgrown
