"""Backups of one real node, which starts no machine, through the real restic."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pytest

from previewer.admin.backup import recovery
from previewer.admin.backup.restic import ResticFailed
from previewer.admin.backup.saving import Incomplete
from previewer.common.config.settings import BackupSettings, load_settings
from previewer.common.errors import Conflict, Invalid, Unavailable
from previewer.common.protocol import MIB
from previewer.server.machines.client import NodeClient
from tests.support import pools
from tests.support.backups import (
    SECRET,
    add_preview,
    load,
    make_key_quick,
    restic,
    save,
    store_of,
    tags_in,
)
from tests.support.cli import Cli
from tests.support.node import needs_root, wait_for
from tests.support.pools import contents, count_reads, derive, items, size, write

pytestmark = needs_root


def previews_in(settings):
    with store_of(settings) as store:
        return store.previews.ids()


def change(pool, id, text):
    write(pool.machines / id / "guest/disk", 0, text.encode())


def test_the_commands_carry_everything_to_a_pool_that_is_no_larger(
    config, pool, new, new_pool, tmp_path
):
    cli, folder = Cli({"RESTIC_PASSWORD_FILE": "/absent"}, tmp_path / "home"), tmp_path / "plain"
    (tmp_path / "state/git/shop/link").symlink_to(config)
    done, password = cli("backup", folder, "--config", config), tmp_path / "backup-password"
    assert f"holds 2 previews, encrypted with {password}" in done.stdout
    assert "previewer backups confirm" in done.stderr
    assert [each.stat().st_mode & 0o777 for each in (folder, password)] == [0o700, 0o600]
    stored = b"".join(each.read_bytes() for each in folder.rglob("*") if each.is_file())
    disk, secret = (pool.machines / "shop/guest/disk").read_bytes()[:64], password.read_text()
    hidden = (SECRET.encode(), secret.strip().encode(), b"SQLite", disk)
    assert not [each for each in hidden if each in stored + (done.stdout + done.stderr).encode()]
    assert list((pool.root / "partial").iterdir()) == []

    make_key_quick(folder, password)
    new.state_dir.mkdir()
    os.chown(new.state_dir, 1234, 1234)
    (tmp_path / "new.toml").write_text(f'state_dir = "new"\nnode.state_dir = "{new.node_dir}"\n')
    assert "Start previewer now" in cli("recover", folder, "--config", tmp_path / "new.toml").stdout

    assert contents(new_pool) == contents(pool)
    assert size(new_pool) <= size(pool)
    assert {each.stat().st_uid for each in new.state_dir.rglob("*")} == {1234}
    key = new.state_dir / "secrets-key"
    assert (key.read_text(), key.stat().st_mode & 0o777) == (SECRET, 0o600)
    assert sorted(each.name for each in (new.state_dir / "git/shop").iterdir()) == ["HEAD", "refs"]
    assert previews_in(new) == ["blog", "shop"]
    assert (new.node_dir / "installation-id").read_text() == "tests\n"
    assert not (tmp_path / "home").exists(), "restic has left a cache"


def test_a_second_backup_reads_only_what_differs_and_replaces_only_its_own(
    old, pool, folder, new, new_pool
):
    restic(folder, "backup", "--stdin", "--tag", "theirs", stdin=b"not previewer's")
    save(old, folder)
    change(pool, "shop", "second")
    read = count_reads(pool)
    save(old, folder)

    assert 4 * MIB <= read() <= 1.5 * 4 * MIB
    assert tags_in(folder) == ["image", "manifest-2", "node", "state", "theirs"]
    load(new, folder, new_pool)
    assert contents(new_pool) == contents(pool)


def test_as_many_are_kept_as_the_rule_says_and_an_earlier_one_recovers(
    old, pool, folder, new, new_pool
):
    keeping, states = old.model_copy(update={"backup": BackupSettings(keep=2)}), []
    for text in ("first", "second", "third"):
        change(pool, "shop", text)
        save(keeping, folder)
        states.append(contents(pool))
    assert [each for each in tags_in(folder) if "manifest" in each] == ["manifest-2", "manifest-3"]
    with pytest.raises(Invalid, match="Only 1 earlier"):
        load(new, folder, new_pool, earlier=2)
    load(new, folder, new_pool, earlier=1)
    assert contents(new_pool) == states[1]


@pytest.mark.long
def test_recovery_says_where_the_password_goes(config, pool, folder, new, new_pool, tmp_path):
    def recover(status=1):
        return Cli({}, tmp_path)("recover", folder, "--config", other, status=status).stderr

    save(load_settings(config), folder)
    (other := tmp_path / "host/config.toml").parent.mkdir()
    other.write_text(f'state_dir = "{new.state_dir}"\nnode.state_dir = "{new.node_dir}"\n')
    password = other.with_name("backup-password")
    assert "no password is given" in (said := recover()) and f"into {password}" in said
    assert not password.exists()
    password.write_text("wrong")
    assert "does not open" in (said := recover()) and f"into {password}" in said
    password.write_bytes(b"\xef\xbb\xbf quick \r\n")
    recover(status=0)
    assert contents(new_pool) == contents(pool)


def test_bad_items_are_named_and_cost_neither_the_others_nor_their_earlier_copies(
    old, pool, folder, new, new_pool
):
    save(old, folder)
    expected = contents(pool)
    for id in ("blog", "shop"):
        change(pool, id, "second")
    derive(pool, "snapshots/shop-saved", "snapshots/unread")
    (pool.snapshots / "unread/guest/my notes").touch()
    (pool.machines / "blog/record.json").write_text("{")
    with pytest.raises(Incomplete, match=r"snapshots/unread\. It has a stray file, '.*'\.\n?"):
        save(old, folder)
    (pool.snapshots / "blog-saved/record.json").write_text("{")
    with pytest.raises(Incomplete, match="is not whole") as raised:
        save(old, folder)

    _, orphans, machine, snapshot, unread = raised.value.message.splitlines()
    assert orphans.startswith("Skipped any orphans of the node on this host. They cannot be listed")
    assert machine.startswith("Skipped machines/blog. The machine of blog: ")
    assert snapshot.startswith("Skipped snapshots/blog-saved. ")
    assert unread.startswith("Skipped snapshots/unread. It has a stray file")
    assert all(each.endswith("An earlier backup's copy is kept.") for each in (machine, snapshot))
    load(new, folder, new_pool, (said := []).append)
    assert said[0].startswith("The newest backup is not whole. The last whole one is ")
    assert said[2:] == [orphans, machine, snapshot, unread]
    assert contents(new_pool) == expected | contents(pool, "machines/shop")


def test_a_node_that_fails_in_the_stream_leaves_no_part_and_keeps_its_earlier_copy(
    old, pool, folder, new, new_pool
):
    def export(*_):
        yield b"a beginning"
        raise Unavailable("It hung up.")

    save(old, folder)
    expected = contents(pool)
    change(pool, "shop", "second")
    failing = patch.object(NodeClient, "export", export)
    with failing, pytest.raises(Incomplete, match=r"on this host\. It hung up\. An earlier"):
        save(old, folder)
    assert tags_in(folder) == ["image", "manifest-1", "manifest-2", "node", "state", "state"]
    load(new, folder, new_pool)
    assert contents(new_pool) == expected


def test_a_machine_that_changes_meanwhile_is_taken_again(old, pool, folder, new, new_pool):
    def keep(client, hold, wanted, real=NodeClient.keep):
        real(client, hold, wanted)
        if wanted.name == "machines/shop" and "late" not in previews_in(old):
            add_preview(old, pool, "snapshots/shop-saved", "late")
            change(pool, "shop", "restored")
            with store_of(old) as store:
                store.checkpoints.delete(preview_id="shop")

    with patch.object(NodeClient, "keep", keep):
        save(old, folder)
    load(new, folder, new_pool)
    assert (contents(new_pool), previews_in(new)) == (contents(pool), ["blog", "shop", "late"])


# Kills itself once restic has locked the repository for the stream with this tag, or once it ends.
KILLED = """
import os, sys, time
from pathlib import Path
from previewer.common.config.settings import load_settings
from previewer.admin.backup.restic import Restic
from previewer.admin.backup.saving import back_up
from tests.support.backups import target_in
config, folder, point = sys.argv[1:]
def die(*_, **__):
    os.kill(os.getpid(), 9)
def half(stream):
    stream.write(os.urandom(2**20))
    print(Path(f"/proc/self/task/{os.getpid()}/children").read_text(), flush=True)
    die()
def store(self, tag, write, real=Restic.store):
    return real(self, tag, half if tag == point else write)
Restic.store = store
if hasattr(Restic, point):
    setattr(Restic, point, die)
back_up(load_settings(Path(config)), target_in(Path(folder)), lambda _: None)
"""


@pytest.mark.long
def test_a_backup_that_is_killed_leaves_a_whole_one(config, old, pool, folder, new, new_pool):
    save(old, folder)
    expected = contents(pool)
    for point in ("node", "store_whole", "forget"):
        change(pool, "shop", point)
        command = [sys.executable, "-c", KILLED, config, folder, point]
        killed = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120)
        assert killed.returncode == -signal.SIGKILL
        if point == "node":
            child = Path("/proc", killed.stdout.strip())
            wait_for("restic to die with it", lambda child=child: not child.exists())
            assert any(folder.glob("locks/*")) and any((pool.root / "partial").iterdir())
        load(new, folder, new_pool)
        assert contents(new_pool) == (contents(pool) if point == "forget" else expected)
        pools.empty(new_pool)
        shutil.rmtree(new.state_dir)
    save(old, folder)
    assert tags_in(folder) == ["image", "manifest-3", "node", "state"]
    assert [*folder.glob("locks/*"), *(pool.root / "partial").iterdir()] == []
    restic(folder, "check", "--read-data")


def test_two_backups_at_once_take_turns(old, pool, folder, new, new_pool):
    with ThreadPoolExecutor(2) as threads:
        said = [line for each in threads.map(save, [old] * 2, [folder] * 2) for line in each]
    assert sum("Storing the image" in line for line in said) == 1
    assert tags_in(folder) == ["image", "manifest-2", "node", "state"]
    load(new, folder, new_pool)
    assert contents(new_pool) == contents(pool)


def test_recovery_spares_machines_and_can_be_repeated_only_if_interrupted(
    old, pool, folder, new, new_pool
):
    save(old, folder)
    (new_pool.machines / "today").mkdir()
    for _ in range(2):
        with pytest.raises(Conflict, match=r"may be newer.*previewer orphans.*--purge"):
            load(new, folder, new_pool)
    assert items(new_pool) == {"machines/today"}
    (new_pool.machines / "today").rmdir()

    interrupt = patch.object(recovery, "_bind_node", side_effect=KeyboardInterrupt)
    with interrupt, pytest.raises(KeyboardInterrupt):
        load(new, folder, new_pool)
    assert previews_in(new) == []
    change(pool, "shop", "in a later backup")
    save(old, folder)
    load(new, folder, new_pool)
    assert (contents(new_pool), previews_in(new)) == (contents(pool), ["blog", "shop"])

    with pytest.raises(Conflict, match="has previews or secrets"):
        load(new, folder, new_pool)
    (new.state_dir / "previewer.db").unlink()
    with pytest.raises(Conflict, match="may be newer"):
        load(new, folder, new_pool)


def test_a_damaged_repository_recovers_no_database(old, folder, new, new_pool):
    save(old, folder)
    largest = max(folder.glob("data/*/*"), key=lambda each: each.stat().st_size)
    write(largest, MIB, b"damage")
    with pytest.raises(ResticFailed, match="restic check"):
        load(new, folder, new_pool)
    assert previews_in(new) == []
