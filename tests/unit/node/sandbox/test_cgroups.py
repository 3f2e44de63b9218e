from previewer.common.protocol import GIB, Shape
from previewer.node.sandbox.cgroups import HYPERVISOR_MEMORY, Cgroup


def test_limits_are_written_in_cgroup_v2s_terms(tmp_path):
    (tmp_path / "cgroup.controllers").touch()
    Cgroup("node", tmp_path).child("one").create(
        Shape(image="default", cpus=2, memory=GIB, disk=2 * GIB), 256
    )
    assert "+memory" in (tmp_path / "node/cgroup.subtree_control").read_text()
    assert (tmp_path / "node/one/memory.max").read_text() == str(GIB + HYPERVISOR_MEMORY)
    assert (tmp_path / "node/one/cpu.max").read_text() == "300000 100000"


def test_a_container_gets_exactly_its_shape_and_its_guest_counts_as_members(tmp_path):
    (tmp_path / "cgroup.controllers").touch()
    cgroup, folder = Cgroup("node", tmp_path).child("one"), tmp_path / "node/one"
    cgroup.create(Shape(image="default", cpus=2, memory=GIB, disk=2 * GIB), 256, hypervisor=False)
    assert (folder / "memory.max").read_text() == str(GIB)
    assert (folder / "cpu.max").read_text() == "200000 100000"

    (cgroup.guest / "docker").mkdir(parents=True)
    (folder / "cgroup.procs").write_text("7\n")
    (folder / "guest/docker/cgroup.procs").write_text("3\n")
    assert cgroup.members() == [7, 3]
