"""backup.environment_file, in the commands that a person runs."""

import os
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from previewer.cli import app, backups

BUCKET = "s3:http://bucket.test/backups"
FILE = """\
# AWS_REGION=old
AWS_ACCESS_KEY_ID=id
 AWS_SECRET_ACCESS_KEY = "a/b+c= d"
AWS_SESSION_TOKEN=x#y
RESTIC_COMPRESSION='max'
"""
IN_FILE = {
    "AWS_ACCESS_KEY_ID": "id",
    "AWS_SECRET_ACCESS_KEY": "a/b+c= d",
    "AWS_SESSION_TOKEN": "x#y",
    "RESTIC_COMPRESSION": "max",
}


class Reached(Exception):
    """The command has its place, and would now use it."""


def run(folder, line, given=None):
    """Return the command's environment at the moment when it has its place, and its output."""
    (config := folder / "config.toml").write_text('backup.environment_file = "backup.env"')
    with (
        patch.dict(os.environ, given or {}, clear=True),
        patch.object(backups, "need_root", side_effect=Reached),
    ):
        result = CliRunner().invoke(app, [*line, "--config", str(config)])
        assert isinstance(result.exception, Reached), result.exception
        return dict(os.environ), result.output


@pytest.mark.parametrize(
    "line", ["backup {}", "recover {}", "backups list {}", "backups rm {} 8d710f41"]
)
def test_each_command_reads_the_file(tmp_path, line):
    (tmp_path / "backup.env").write_text(FILE)
    assert run(tmp_path, line.format(BUCKET).split())[0] == IN_FILE


def test_the_callers_credentials_are_neither_replaced_nor_mixed_with_the_files(tmp_path):
    (tmp_path / "backup.env").write_text(FILE)
    own = {"AWS_ACCESS_KEY_ID": "own", "AWS_SECRET_ACCESS_KEY": "key"}
    assert run(tmp_path, ["recover", BUCKET], own)[0] == own | {"RESTIC_COMPRESSION": "max"}


@pytest.mark.parametrize("content", [None, b"A='hush", b"A=hush\xff", b"A=hush\0"])
def test_a_bad_file_is_named_and_stops_no_backup_to_a_folder(tmp_path, content):
    if content:
        (tmp_path / "backup.env").write_bytes(content)
    _, said = run(tmp_path, ["backup", str(tmp_path / "backups")])
    assert "backup.env" in said and "hush" not in said
