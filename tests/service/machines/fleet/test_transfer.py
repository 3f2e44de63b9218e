"""Holds and archives between two real nodes, which start no machine."""

from types import SimpleNamespace

import pytest

from previewer.common.errors import Damaged, Invalid, NotFound, Unavailable
from previewer.common.protocol import MIB, Export, Import, Keep
from previewer.node.storage.pool import Pool
from previewer.server.machines.fleet.transfer import send_machine, send_snapshot
from tests.support import pools
from tests.support.node import needs_root, running_node, wait_for
from tests.support.pools import IMAGE_SIZE, contents, count_reads, derive, items, size

pytestmark = needs_root


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with (
        running_node(tmp_path_factory.mktemp("one"), runtime="emulation") as one,
        running_node(tmp_path_factory.mktemp("two"), runtime="emulation") as two,
    ):
        yield [SimpleNamespace(client=each.client, pool=Pool(each.folder)) for each in (one, two)]


@pytest.fixture
def source(nodes):
    pools.empty(pool := nodes[0].pool)
    derive(pool, pools.add_image(pool), "snapshots/a")
    derive(pool, derive(pool, "snapshots/a", "snapshots/b"), "machines/m")
    return nodes[0]


@pytest.fixture
def target(nodes):
    pools.empty(nodes[1].pool)
    return nodes[1]


def scratch(node):
    return list((node.pool.root / "partial").iterdir())


def test_a_move_sends_the_image_once_and_then_reads_only_what_differs(source, target):
    read = count_reads(source.pool)
    send_snapshot(source.client, "a", target.client)
    assert IMAGE_SIZE + MIB <= read() < IMAGE_SIZE + 1.5 * MIB

    read = count_reads(source.pool)
    send_snapshot(source.client, "b", target.client)
    send_machine(source.client, "m", target.client, "m-g2")
    assert 2 * MIB <= read() <= 1.5 * 2 * MIB

    assert [each.id for each in target.client.machines()] == ["m-g2"]
    (target.pool.machines / "m-g2").rename(target.pool.machines / "m")
    assert contents(target.pool) == contents(source.pool)
    assert size(target.pool) == size(source.pool)
    assert scratch(source) == scratch(target) == []


def test_another_snapshot_with_the_same_id_is_not_built_upon(source, target):
    derive(target.pool, pools.add_image(target.pool), "snapshots/a", changed=MIB // 4)
    send_snapshot(source.client, "b", target.client)
    assert contents(target.pool, "snapshots/b") == contents(source.pool, "snapshots/b")


def test_a_damaged_snapshot_that_both_nodes_have_is_not_built_upon(source, target):
    send_snapshot(source.client, "a", target.client)
    (source.pool.snapshots / "a/record.json").write_text("{")
    send_snapshot(source.client, "b", target.client)
    assert contents(target.pool, "snapshots/b") == contents(source.pool, "snapshots/b")


def test_a_hold_keeps_what_is_then_changed_or_removed(source, target):
    expected = contents(source.pool, "machines/m") | contents(source.pool, "snapshots/a")
    wanted = ["snapshots/a", "machines/m"]
    for item in wanted:
        source.client.keep("held", Keep(source=item.split("/")[1], name=item))
    pools.write(source.pool.machines / "m/guest/disk", 0, b"later")
    source.client.remove_snapshot("a")
    target.client.receive(Import(items=wanted), source.client.export("held", Export(items=wanted)))
    assert contents(target.pool) == expected

    source.client.release("held")
    assert scratch(source) == []
    with pytest.raises(NotFound, match="has ended"):
        list(source.client.export("held", Export(items=wanted)))


@pytest.mark.parametrize("compress", [False, True])
def test_a_stream_that_is_short_or_broken_off_publishes_nothing(source, target, compress):
    source.client.keep("held", Keep(source="a", name="snapshots/a"))
    whole = b"".join(source.client.export("held", Export(items=["snapshots/a"], compress=compress)))
    source.client.release("held")
    wanted = Import(items=["snapshots/a"], compressed=compress)

    def broken_off():
        yield whole[: 4 * MIB]
        wait_for("the node to begin", lambda: scratch(target))
        raise Unavailable("The source has gone.")

    with pytest.raises(Invalid, match="archive"):
        target.client.receive(wanted, [whole[: 4 * MIB]])
    with pytest.raises(Unavailable, match="source has gone"):
        target.client.receive(wanted, broken_off())
    wait_for("the node to clear up", lambda: not scratch(target))
    assert items(target.pool) == set()


def test_a_move_that_cannot_read_says_why(source, target):
    (source.pool.snapshots / "a/guest/my notes").touch()
    with pytest.raises(Damaged, match="stray file"):
        send_snapshot(source.client, "a", target.client)
    assert (items(target.pool), scratch(source)) == (set(), [])
