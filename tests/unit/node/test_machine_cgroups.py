from previewer.node.machine_cgroups import MachineCgroups
from previewer.node.sandbox.cgroups import Cgroup


def test_the_next_node_finds_each_machines_cgroup_and_calls_the_others_strays(tmp_path):
    root, machines = tmp_path / "cgroup", tmp_path / "machines"
    for id in ("spare", "preview", "released", "asleep"):
        (machines / id).mkdir(parents=True)
    root.mkdir()
    (root / "cgroup.controllers").touch()
    parent = Cgroup("node", root)

    def start(cgroup, pid):
        (file,) = cgroup.join_files()
        file.parent.mkdir(parents=True)
        file.write_text(str(pid))

    first = MachineCgroups(parent, machines)
    start(first.renew("preview"), 1)
    start(first.renew("spare"), 2)
    start(parent.child("released"), 3)
    first.renew("asleep")
    (machines / "preview").rename(tmp_path / "replaced")
    (machines / "spare").rename(machines / "preview")
    first.hand_over("spare", "preview")
    assert (first["preview"].members(), first["spare"].members()) == ([2], [])

    second = MachineCgroups(parent, machines)
    assert [second[id].members() for id in ("preview", "released", "asleep")] == [[2], [3], []]
    assert "asleep" not in second
    assert [each.members() for each in second.strays()] == [[1]]
