from contextlib import contextmanager

import pytest

from previewer.common.protocol import GIB, Identity, NewMachine, Shape
from tests.support.contract import BackendContract
from tests.support.memory_backend import MemoryBackend


class Bench:
    def __init__(self, runtime):
        self.backend = MemoryBackend(runtime=runtime)
        self.write, self.read = self.backend.write, self.backend.contents
        shape = Shape(image="default", cpus=1, memory=GIB, disk=3 * GIB)
        self.template = self.backend.template(shape, print)

    def create(self, id, snapshot, stamp, spare=None, keys_of=None):
        identity = Identity(hostname=id, host_key=keys_of or id, authorized_key="user")
        return self.backend.create(
            id, NewMachine(snapshot=snapshot, identity=identity, stamp=stamp, spare=spare)
        )

    @contextmanager
    def low_on_disk(self):
        self.backend.low_on_disk = True
        yield
        self.backend.low_on_disk = False


class TestContract(BackendContract):
    @pytest.fixture(params=["kvm", "container"])
    def bench(self, request):
        return Bench(request.param)
