"""The real node, held to the same contract as the simulation's back end."""

import pytest

from previewer.common.protocol import GIB, MIB, Shape
from tests.support.contract import BackendContract
from tests.support.node import Guest, nearly_full, needs_root, running_node

pytestmark = needs_root

SHAPE = Shape(image="minimal", cpus=1, memory=512 * MIB, disk=3 * GIB)


class Bench:
    def __init__(self, node):
        self.backend, self._node = node.client, node
        self.template = self.backend.template(SHAPE, print)
        self._guests = {}

    def create(self, id, snapshot, stamp, spare=None, keys_of=None):
        guest = self._guests.setdefault(id, Guest(self.backend, id, snapshot))
        if keys_of:
            guest = self._guests[id] = self._guests[keys_of].renamed(id)
        changes = {"snapshot": snapshot, "stamp": stamp, "spare": spare}
        return self.backend.create(id, guest.request.model_copy(update=changes))

    def write(self, id, text):
        # A file that is overwritten in place would be written out sooner than a new one.
        self._guests[id].run(f"rm -f note && echo {text} >note")

    def read(self, id):
        return self._guests[id].run("cat note")

    def low_on_disk(self):
        return nearly_full(self._node.folder / "pool", GIB)


@pytest.fixture(scope="module", params=["microvm", "gvisor", "container"])
def bench(request, tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("contract"), runtime=request.param) as node:
        yield Bench(node)


class TestContract(BackendContract):
    pass
