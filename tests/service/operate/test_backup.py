import json
import shutil
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from previewer.config.settings import Settings
from previewer.errors import Conflict, Invalid, Unavailable
from previewer.model import Builder
from previewer.node.storage.pool import Pool
from previewer.operate import backup
from previewer.operate.backup import DATABASE, KEPT, Incomplete, back_up, recover
from previewer.operate.chunks import Chunks
from previewer.store import Store
from tests.support.records import KEYS, A, preview


@pytest.mark.parametrize("name", KEPT)
def test_a_link_in_the_state_folder_is_neither_followed_nor_passed_over(tmp_path, name):
    (state := tmp_path / "state").mkdir()
    Store(state / DATABASE).close()
    (state / name).symlink_to(tmp_path)
    with pytest.raises(Invalid, match=f"{name} is a symbolic link"):
        back_up(Settings(state_dir=state), Pool(state), tmp_path / "backup", print)
    assert not (tmp_path / "backup").exists()


class Node:
    """A node whose machines are folders with one file, and which cannot capture the `broken`."""

    def __init__(self, pool):
        self.pool, self.broken = pool, set()

    def write(self, id, content):
        (folder := self.pool.machines / id).mkdir(parents=True, exist_ok=True)
        (folder / "record.json").write_text("{}")
        (folder / "disk").write_text(content)

    def capture(self, id, snapshot_id, *, use_reserve):
        assert use_reserve
        if id in self.broken:
            raise Unavailable("Its hypervisor hangs.")
        shutil.copytree(self.pool.machines / id, self.pool.snapshots / snapshot_id)
        return SimpleNamespace(id=snapshot_id)

    def remove_snapshot(self, id):
        shutil.rmtree(self.pool.snapshots / id)

    def snapshots(self):
        return []

    def info(self):
        return SimpleNamespace(runtime="emulation")

    def close(self):
        pass


def installation(folder):
    settings = Settings(state_dir=folder)
    for each in ((pool := Pool(settings.node_dir)).machines, pool.snapshots):
        each.mkdir(parents=True)
    return settings, pool


def test_a_bad_machine_is_named_and_costs_neither_the_others_nor_its_earlier_copy(
    tmp_path, monkeypatch
):
    settings, pool = installation(tmp_path / "old")
    node, folder = Node(pool), tmp_path / "backup"
    monkeypatch.setattr(backup, "NodeClient", lambda *_, **__: node)
    with closing(Store(settings.state_dir / DATABASE)) as store:
        for name in ("bad", "good"):
            store.previews.add(preview(id=name, name=name))
            node.write(name, "first")
    assert back_up(settings, pool, folder, print).skipped == {}
    for name in ("bad", "good"):
        node.write(name, "second")
    node.broken.add("bad")

    gap = "The machine of bad: Its hypervisor hangs. An earlier backup's copy is kept."
    with pytest.raises(Incomplete, match=f"not whole.\n.*{gap}"):
        back_up(settings, pool, folder, print)

    settings, pool = installation(tmp_path / "new")
    said = []
    recover(settings, pool, folder, said.append)
    assert disks_in(pool) == {"bad": "first", "good": "second"}
    assert gap in said[-1]


def test_a_backup_of_format_1_recovers_and_leaves_the_node_unbound(tmp_path):
    settings, pool = installation(tmp_path / "new")
    (settings.node_dir / "installation-id").write_text("earlier")
    Store(tmp_path / DATABASE).close()
    stored = Chunks(tmp_path / "chunks").store(tmp_path / DATABASE)
    files = {f"state/{DATABASE}": stored.model_dump()}
    manifest = {"format": 1, "created_at": "2026-01-01T00:00:00Z", "previews": 0, "files": files}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))

    assert recover(settings, pool, tmp_path, print).skipped == {}
    assert not (settings.node_dir / "installation-id").exists()


@pytest.fixture
def backed_up(tmp_path, monkeypatch):
    """Backs up the preview `shop`, with these orphans beside it. Returns what was said."""
    settings, pool = installation(tmp_path / "old")
    node = Node(pool)
    monkeypatch.setattr(backup, "NodeClient", lambda *_, **__: node)

    def backed_up(*orphans):
        with closing(Store(settings.state_dir / DATABASE)) as store:
            store.previews.add(preview(id="shop"))
            fields = {
                "origin": "o",
                "keys": KEYS,
                "provenance": "default_branch",
                "isolated": False,
            }
            store.builders.add(Builder(id="builder", name="builder", sha=A, **fields))
        for id in ("shop", "builder", *orphans):
            node.write(id, "yesterday")
        said = []
        back_up(settings, pool, tmp_path / "backup", said.append)
        return said

    return backed_up


def disks_in(pool):
    return {each.name: (each / "disk").read_text() for each in pool.machines.iterdir()}


def previews_in(settings):
    with closing(Store(settings.state_dir / DATABASE)) as store:
        return store.previews.ids()


def test_an_orphaned_machine_is_mentioned_and_left_out(tmp_path, backed_up):
    assert [line for line in backed_up("stray") if "left out" in line] == [
        "The machine stray belongs to no preview in this backup, and is left out"
    ]
    settings, pool = installation(tmp_path / "new")
    recover(settings, pool, tmp_path / "backup", print)
    assert disks_in(pool) == {"shop": "yesterday"}


def test_recovery_refuses_a_pool_that_has_machines_however_often_it_is_asked(tmp_path, backed_up):
    backed_up()
    settings, pool = installation(tmp_path / "new")
    Node(pool).write("shop", "today")
    for _ in range(2):
        with pytest.raises(Conflict, match=r"may be newer.*previewer orphans.*--purge"):
            recover(settings, pool, tmp_path / "backup", print)
    assert (disks_in(pool), previews_in(settings)) == ({"shop": "today"}, [])


def test_an_interrupted_recovery_can_be_repeated_and_a_finished_one_cannot(tmp_path, backed_up):
    backed_up()
    settings, pool = installation(tmp_path / "new")
    interrupt = patch.object(backup, "_bind_node", side_effect=KeyboardInterrupt)
    with interrupt, pytest.raises(KeyboardInterrupt):
        recover(settings, pool, tmp_path / "backup", print)
    assert (disks_in(pool), previews_in(settings)) == ({"shop": "yesterday"}, [])

    recover(settings, pool, tmp_path / "backup", print)
    assert (disks_in(pool), previews_in(settings)) == ({"shop": "yesterday"}, ["shop"])

    (settings.state_dir / DATABASE).unlink()
    with pytest.raises(Conflict, match="may be newer"):
        recover(settings, pool, tmp_path / "backup", print)
