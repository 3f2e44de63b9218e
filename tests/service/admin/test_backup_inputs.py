"""What a backup or a recovery is given: places, passwords, state folders and older formats."""

import io
import sqlite3
import tarfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from previewer.admin.backup.catalog import read_catalog
from previewer.admin.backup.checks import examine_backups
from previewer.admin.backup.comparison import Later, compare
from previewer.admin.backup.contents import Contents
from previewer.admin.backup.legacy import CHUNK
from previewer.admin.backup.manifest import Lineage
from previewer.admin.backup.password import Password, read_password
from previewer.admin.backup.restic import ResticFailed
from previewer.admin.backup.state import KEPT, pack_state, unpack_state
from previewer.admin.backup.target import Target
from previewer.common.config.settings import Settings
from previewer.common.errors import Invalid
from previewer.server.model import now
from previewer.server.store import Store
from previewer.server.store.last_backup import LastBackup, note_backup
from tests.support.backups import load, make_state, save, store_of, target_in, write_old_backup
from tests.support.node import needs_root
from tests.support.pools import noise, size
from tests.support.records import preview


@pytest.fixture
def old(tmp_path):
    make_state(tmp_path / "state")
    return Settings(state_dir=tmp_path / "state")


@pytest.mark.parametrize("name", KEPT)
def test_a_link_in_the_state_folder_is_neither_followed_nor_passed_over(tmp_path, name):
    (tmp_path / "previewer.db").touch()
    (tmp_path / name).symlink_to(tmp_path)
    with pytest.raises(Invalid, match=f"{name} is a symbolic link"):
        save(Settings(state_dir=tmp_path), tmp_path / "backup")
    assert not (tmp_path / "backup").exists()


def test_refs_are_read_before_objects(old):
    for name in ("objects", "packed-refs"):
        (old.state_dir / "git/shop" / name).touch()
    with (old.state_dir / "previewer.db").open("rb") as database:
        pack_state(old.state_dir, database, stream := io.BytesIO())
    with tarfile.open(fileobj=io.BytesIO(stream.getvalue())) as tar:
        names = [each.removeprefix("git/shop/") for each in tar.getnames()]
    assert names[-4:] == ["refs", "packed-refs", "objects", "HEAD"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("git/../../out", tarfile.REGTYPE),
        ("node/lock", tarfile.REGTYPE),
        ("logs/through-a-link", tarfile.REGTYPE),
        ("git", tarfile.SYMTYPE),
    ],
)
def test_only_a_servers_own_files_are_unpacked(tmp_path, name, kind):
    (state := tmp_path / "state").mkdir()
    (state / "logs").symlink_to(tmp_path)
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        (member := tarfile.TarInfo(name)).type = kind
        tar.addfile(member)
    with pytest.raises(Invalid, match="no file of a server"):
        unpack_state(state, io.BytesIO(stream.getvalue()))
    assert (list(tmp_path.iterdir()), list(state.iterdir())) == ([state], [state / "logs"])


def test_s3_is_refused_without_credentials(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(Invalid, match="Set AWS_ACCESS_KEY_ID"):
        Target("s3:http://bucket.test/backups", Password(tmp_path))


def test_a_folder_with_other_files_is_left_alone(old, tmp_path):
    (tmp_path / "backup-password").write_text("quick")
    (folder := tmp_path / "photos").mkdir()
    (folder / "cat.jpg").touch()
    with pytest.raises(Invalid, match="holds other files"):
        save(old, folder)
    with pytest.raises(Invalid, match="no finished backup"):
        load(old, folder)
    assert list(folder.iterdir()) == [folder / "cat.jpg"]


def test_a_repository_whose_making_was_killed_is_made_again(folder):
    (folder / "config").unlink()
    with target_in(folder).writing(print) as (restic, _):
        assert restic.snapshots() == {}


def test_a_missing_restic_stops_a_backup_and_only_warns_doctor(old, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ResticFailed, match="apt-get install restic"):
        save(old, tmp_path / "backup")
    assert not (tmp_path / "backup").exists()
    finding = next(examine_backups(old, Password(tmp_path)))
    assert (finding.status, finding.remedy) == ("warn", "Run: apt-get install restic")


def test_doctor_warns_of_backups_that_a_purge_would_delete(old, tmp_path):
    def status(place):
        settings = Settings(state_dir=old.state_dir, backup={"place": str(place)})
        return next(examine_backups(settings, Password(tmp_path))).status

    assert (status(old.state_dir / "backups"), status(tmp_path / "backups")) == ("warn", "ok")


@pytest.mark.parametrize(("days", "expected"), [(None, "warn"), (30, "warn"), (1, "ok")])
def test_without_a_place_doctor_is_content_only_with_a_recent_backup(old, tmp_path, days, expected):
    if days:
        note_backup(old.state_dir, LastBackup(at=now() - timedelta(days), previews=0, whole=True))
    found = examine_backups(old, Password(tmp_path))
    (finding,) = (each for each in found if each.check != "backup password")
    assert finding.status == expected
    assert expected == "ok" or "backup.place" in finding.remedy


@pytest.mark.parametrize("text", ["a b", "a b\r\n", "\ufeffa b\n", " \ta b \n\n"])
def test_a_password_is_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "password").write_bytes(text.encode())
    assert read_password(tmp_path / "password") == "a b"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"one\ntwo", "not one line"),
        (b"a" * 5000, "not one line"),
        ("word".encode("utf-16"), "not UTF-8"),
        ("a\N{NO-BREAK SPACE}b".encode(), r"invisible character U\+00A0"),
    ],
    ids=["nothing", "blank", "two lines", "long", "UTF-16", "no-break space"],
)
def test_a_file_that_is_no_password_is_refused(tmp_path, data, reason):
    (tmp_path / "password").write_bytes(data)
    with pytest.raises(Invalid, match=reason):
        read_password(tmp_path / "password")


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_a_released_database_lacks_nothing_once_it_is_upgraded(tmp_path, release):
    script = Path(__file__).parents[2] / "releases" / release / "previewer.sql"
    with closing(sqlite3.connect(database := tmp_path / "previewer.db")) as connection:
        connection.executescript(script.read_text())
    (folder := tmp_path / "backup").mkdir()
    write_old_backup(folder, 2, {"state/previewer.db": database.read_bytes()})
    (backup,) = read_catalog(None, {}, folder)
    assert backup.contents.previews

    with closing(Store(database)) as store:
        later = Later("new", now(), store, (), Contents.of(store, ()))
        assert compare(later, [backup]) == Lineage(covers=[backup.id])


@needs_root
@pytest.mark.parametrize("format", [1, 2])
def test_an_older_format_recovers_beside_an_unfinished_backup(old, folder, new, new_pool, format):
    with store_of(old) as store:
        store.previews.add(preview(id="shop"))
    disk = noise(1, CHUNK) + bytes(CHUNK) + noise(1, CHUNK) + b"tail"
    files = {
        "pool/machines/shop": None,
        "pool/machines/shop/disk": disk,
        "state/previewer.db": (old.state_dir / "previewer.db").read_bytes(),
    }
    write_old_backup(folder, format, files)
    with target_in(folder).writing(print) as (restic, _):
        restic.store_whole("state", b"no manifest names this")
    (new.node_dir / "installation-id").write_text("earlier")
    chunk = next(folder.glob("chunks/*/*"))
    chunk.rename(folder / "aside")
    with pytest.raises(Invalid, match="missing or damaged"):
        load(new, folder, new_pool)
    (folder / "aside").rename(chunk)

    load(new, folder, new_pool)
    assert (new_pool.machines / "shop/disk").read_bytes() == disk
    assert size(new_pool) == CHUNK + 4096
    with store_of(new) as store:
        assert store.previews.ids() == ["shop"]
    assert not (new.node_dir / "installation-id").exists()
