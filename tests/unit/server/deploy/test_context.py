from types import SimpleNamespace

import pytest

from previewer.common.protocol import GIB, Machine, Shape
from previewer.server.deploy.context import has_killed_for_memory

SHAPE = Shape(image="default", cpus=1, memory=GIB, disk=2 * GIB)


@pytest.mark.parametrize(
    ("runtime", "on_host", "in_vmstat", "killed"),
    [
        ("kvm", 0, True, True),
        ("kvm", 0, False, False),
        ("container", 1, True, True),
        ("container", 0, True, False),
    ],
)
def test_a_container_is_not_blamed_for_its_hosts_other_kills(runtime, on_host, in_vmstat, killed):
    machine = Machine(id="one", state="running", shape=SHAPE, runtime=runtime, oom_kills=on_host)
    guest = SimpleNamespace(run=lambda *_: 0 if in_vmstat else 1)
    assert has_killed_for_memory(machine, guest) == killed
