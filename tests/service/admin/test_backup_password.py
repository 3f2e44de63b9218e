"""The backups' password: where it is made, where it may not lie, and the proof of its copy."""

import os
import subprocess
from unittest.mock import patch

import pytest

from previewer.admin import host_password
from previewer.admin.ansible import host_of
from previewer.admin.backup.checks import examine_backups
from previewer.admin.backup.password import Password
from previewer.admin.backup.restic import WrongPassword
from previewer.admin.backup.target import Target
from previewer.admin.demo.installation import PREVIEWER
from previewer.admin.host_password import HostPassword, agree_on_password, read_host_password
from previewer.admin.install import stage
from previewer.admin.report import write_report
from previewer.common.config.settings import Settings, load_settings
from previewer.common.errors import Conflict, Invalid
from previewer.server.model import now
from previewer.server.store.last_backup import LastBackup, note_backup
from tests.support.cli import Cli
from tests.support.node import needs_root


@pytest.fixture
def password(tmp_path):
    (folder := tmp_path / "etc").mkdir()
    (folder / "config.toml").write_text(
        'url = "https://ci.example.com"\npreview_domain = "example.net"\nstate_dir = ".."\n'
    )
    return Password(folder)


def open_for_writing(folder, password):
    with Target(str(folder), password).writing(print):
        pass


def verdict(password, **backup):
    settings = Settings(state_dir=password.folder.parent, backup=backup)
    return next(f for f in examine_backups(settings, password) if f.check == "backup password")


def test_a_password_is_never_made_twice_or_for_backups_that_have_one(password, folder):
    with pytest.raises(WrongPassword, match="encrypted, and no password"):
        open_for_writing(folder, password)
    assert not password.file.exists()
    password.file.touch()  # as a making that was killed leaves it
    password.make()
    first = password.read()
    password.make()
    assert (password.read(), len(first), password.file.stat().st_mode & 0o777) == (first, 64, 0o600)


def test_a_password_that_cannot_be_written_stops_the_backup_before_it_stores(tmp_path):
    (tmp_path / "etc").symlink_to("unmounted")
    with pytest.raises(Invalid, match=r"cannot be written.*backup\.password_file"):
        open_for_writing(tmp_path / "backup", Password(tmp_path / "etc"))
    assert not (tmp_path / "backup/config").exists()


@pytest.mark.parametrize("place", ["etc", ".", "link"])
def test_no_password_is_made_inside_the_backups_folder(password, tmp_path, place):
    (tmp_path / "link").symlink_to("etc")
    with pytest.raises(Invalid, match="would lie in"):
        open_for_writing(tmp_path / place, password)
    assert not password.file.exists()
    assert verdict(password, place=str(tmp_path / place)).status == "fail"


@pytest.mark.parametrize(
    ("name", "words"),
    [("password", "is the one in"), ("etc/previewer/backup-password", "is a copy of the password")],
)
def test_a_folder_that_has_a_copy_of_the_password_is_refused(folder, tmp_path, name, words):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(b"quick\r\n")
    os.mkfifo(folder / "pipe")
    with pytest.raises(Invalid, match=words):
        open_for_writing(folder, Password(tmp_path))


def test_doctor_fails_from_the_first_backup_until_the_copy_is_shown(password, tmp_path):
    def confirm(text, status):
        config = password.folder / "config.toml"
        return Cli({}, tmp_path)(
            "backups", "confirm", "--config", config, stdin=text, status=status
        )

    assert verdict(password).status == "ok"
    password.make()
    assert verdict(password).status == "warn"
    note_backup(tmp_path, LastBackup(at=now(), previews=1, whole=True))
    assert "not the backups' password" in confirm(password.read()[:-1], 1).stderr
    with password.file.open() as itself:
        line = [*PREVIEWER, "backups", "confirm", "--config", password.folder / "config.toml"]
        assert b"same disk" in subprocess.run(line, stdin=itself, capture_output=True).stderr
    assert verdict(password).status == "fail"

    confirm(f"\ufeff{password.read()} \r\n", 0)
    assert verdict(password).status == "ok"
    password.file.write_text("another")
    assert verdict(password).status == "fail"
    assert verdict(Password(password.folder, named=password.file)).status == "ok"


def test_a_report_hides_a_password_that_previewer_made(password, tmp_path):
    password.make()
    with patch("previewer.admin.report._journal", return_value=[password.read()]):
        write_report(Settings(), password.folder / "config.toml", [], tmp_path / "report")
    assert password.read() not in (tmp_path / "report").read_text()


@pytest.mark.parametrize(
    ("ours", "theirs", "remote", "expected"),
    [
        (None, "host's", True, "host's"),
        ("mine", None, True, "mine"),
        ("\ufeffsame \r\n", "same", True, "same"),
        (None, None, False, None),
        (None, "host's", False, None),
    ],
)
def test_an_install_keeps_whichever_password_there_is(password, ours, theirs, remote, expected):
    if ours:
        password.file.write_text(ours)
    agree_on_password(password, theirs and HostPassword(theirs, False), print, remote=remote)
    assert (None if password.is_missing else password.read()) == expected


def test_an_install_makes_a_password_here_and_replaces_no_other(password):
    agree_on_password(password, None, (said := []).append, remote=True)
    made = password.read()
    assert str(password.file) in said[0] and made not in said[0]
    with pytest.raises(Conflict, match="Nothing was changed"):
        agree_on_password(password, HostPassword("other", False), print, remote=True)
    assert password.read() == made


@pytest.mark.parametrize("remote", [True, False])
def test_only_root_reads_a_hosts_password_and_only_another_computer_is_a_copy(
    password, tmp_path, remote
):
    password.make()
    config = password.folder / "config.toml"
    stage(load_settings(config), config, tmp_path / "stage", remote=remote)
    staged = Password(tmp_path / "stage/etc")
    assert (staged.read(), staged.needs_copy) == (password.read(), not remote)
    modes = {each.name: each.stat().st_mode & 0o777 for each in staged.folder.iterdir()}
    assert modes.pop("config.toml") == 0o640 and set(modes.values()) == {0o600}


@needs_root
def test_ansible_reads_a_hosts_password_without_showing_it(password, capfd):
    with patch.object(host_password, "HOST_FILE", password.file):
        assert read_host_password(host_of(None, None), (said := []).append) is None
        assert said[1:3] == ["Fetch it, if there is one", "  skipped"]
        password.make()
        found = read_host_password(host_of(None, None), print)
    assert found == HostPassword(password.read(), is_confirmed=False)
    assert password.read() not in "".join(capfd.readouterr())


def test_an_install_for_a_recovery_makes_no_password(password):
    agree_on_password(password, None, (said := []).append, remote=True, recovering=True)
    assert password.is_missing and str(password.file) in said[0]


def test_doctor_fails_once_the_password_of_a_folders_backups_is_gone(password, folder, tmp_path):
    assert verdict(password, place=str(tmp_path / "new")).status == "ok"
    found = verdict(password, place=str(folder))
    assert found.status == "fail" and "is gone" in found.detail
