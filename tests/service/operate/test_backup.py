import json
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from previewer.config.settings import Settings
from previewer.errors import Invalid, Unavailable
from previewer.node.storage.pool import Pool
from previewer.operate import backup
from previewer.operate.backup import DATABASE, KEPT, Incomplete, back_up, recover
from previewer.operate.chunks import Chunks
from previewer.store import Store
from tests.support.records import preview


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
    disks = {each.name: (each / "disk").read_text() for each in pool.machines.iterdir()}
    assert disks == {"bad": "first", "good": "second"}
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
