"""The list of risks counts the migrations that it says nothing of."""

from types import SimpleNamespace

import pytest

from previewer.common.config.settings import Limits
from previewer.common.errors import Invalid
from previewer.server.source.commit import MAX_INSPECTED, Commit, read_risks
from tests.support.records import A, project, release
from tests.unit.server.pulls.test_comment import render

CONTENTS = {"drop": b"DROP TABLE a;", "fine": b"SELECT 1;", "odd": b"def (", "elsewhere": None}


def read(id, max_bytes):
    if id == "large":
        raise Invalid("It is too large.")
    return CONTENTS[id]


def risks_of(files):
    mirror = SimpleNamespace(read=read, default_sha=lambda: None)
    commit = Commit.of(A, project('preview.migrations = ["*"]'), files)
    return read_risks(mirror, commit, release(), Limits())


@pytest.mark.parametrize(
    "files",
    [
        {"1.sql": "large"},
        {"1.sql": "elsewhere"},
        {"1.py": "odd"},
        {"1.xml": "fine"},
        {f"{number:03}.sql": "fine" for number in range(MAX_INSPECTED)},
    ],
    ids=["too large", "in a submodule", "no valid code", "another language", "too many"],
)
def test_a_file_that_was_not_read_is_counted(files):
    risks = risks_of(files | {"9.sql": "drop"})
    assert [(each.kind, each.path) for each in risks] == [("unread", min(files)), ("drop", "9.sql")]
    said = render(deploy={"risks": risks})
    assert "1 migration file was not read" in said and "Unread" not in said and "- Drop" in said


def test_unread_files_alone_are_not_said_to_lose_data():
    said = render(deploy={"risks": risks_of({"1.sql": "large", "2.sql": "large"})})
    assert "2 migration files were not read" in said and "can lose data" not in said
    assert risks_of({"1.sql": "fine"}) == ()
