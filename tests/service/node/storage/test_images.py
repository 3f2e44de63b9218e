import json
import os

from previewer.node.storage import records
from previewer.node.storage.images import Images
from previewer.node.storage.records import MachineRecord, SnapshotRecord
from tests.support.node import needs_root
from tests.support.pools import add_image, contents, derive, items, size

pytestmark = needs_root


def test_an_image_is_named_by_its_content(pool, other):
    assert add_image(pool) == add_image(other, recipe="default-2") != add_image(other, "another")


def test_the_folders_of_the_first_release_get_their_image(pool):
    image = add_image(pool)
    derive(pool, derive(pool, image, "snapshots/a"), "machines/m")
    expected, before = contents(pool), size(pool)
    (pool.root / image / "record.json").unlink()
    (pool.root / image).rename(pool.images / "default-1")
    for path in pool.root.glob("*/*/record.json"):
        fields = json.loads(path.read_text())
        del fields["image"]
        path.write_text(json.dumps(fields | {"format": 1}))

    for _ in range(2):
        Images(pool).migrate()

    found = Images(pool).find("default-1")
    assert f"images/{found.hash}" == image
    assert records.read(MachineRecord, pool.machines / "m").image == found
    assert records.read(SnapshotRecord, pool.snapshots / "a").image == found
    assert (contents(pool), size(pool)) == (expected, before)


def test_only_an_old_image_that_nothing_needs_is_collected(pool):
    names = ("current", "of-snapshot", "of-machine", "unused", "new")
    images = {name: add_image(pool, name, name) for name in names}
    users = {
        derive(pool, images["of-snapshot"], "snapshots/a"),
        derive(pool, images["of-machine"], "machines/m"),
    }
    for name in names[:-1]:
        os.utime(pool.root / images[name], (0, 0))
    Images(pool).collect({"current"})
    assert items(pool) == users | set(images.values()) - {images["unused"]}
