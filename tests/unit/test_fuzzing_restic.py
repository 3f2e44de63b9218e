"""Whatever restic prints, and whatever the file of a backup's variables holds."""

import io
import json
import os
import re
import shlex
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from previewer.admin.backup.environment import load_environment
from previewer.admin.backup.manifest import manifest_ids
from previewer.admin.backup.restic import Restic, ResticFailed
from tests.support.fuzzing import must_reach, nearly, reached, soup

ID = st.binary(min_size=32, max_size=32).map(bytes.hex)
WORDS = ("--help", "latest", "manifest-", "manifest-" + "9" * 5000)


def restic_that_prints(text):
    with patch("shutil.which"):
        restic = Restic("place", "password", password_file=Path("password"))
    restic._running = lambda *_: nullcontext(SimpleNamespace(stdout=io.BytesIO(text.encode())))
    return restic


def as_text(documents):
    return nearly(documents, WORDS).map(json.dumps) | nearly(documents.map(json.dumps))


def listing(ids):
    return [{"id": id, "tags": ["previewer", f"manifest-{n}"]} for n, id in enumerate(ids)]


@must_reach
@given(as_text(st.lists(ID, min_size=1, max_size=3).map(listing)))
def test_a_list_of_snapshots_gives_only_ids_that_can_go_on_a_command_line(text):
    with suppress(ResticFailed):
        snapshots = restic_that_prints(text).snapshots()
        assert all(re.fullmatch("[0-9a-f]{8}", each) and each in text for each in snapshots)
        assert {*manifest_ids(snapshots)} <= snapshots.keys()
        reached(snapshots)


@must_reach
@given(
    st.sampled_from(["", '{"message_type":"status","percent_done":0}\n', "\x1b[2K\n"]),
    as_text(ID.map(lambda id: {"message_type": "summary", "snapshot_id": id})),
)
def test_a_backups_summary_gives_the_id_that_it_names(progress, summary):
    with suppress(ResticFailed):
        id = restic_that_prints(f"{progress}{summary}\n").store_whole("tag", b"")
        assert re.fullmatch("[0-9a-f]{8}", id) and f'"{id}' in summary
        reached()


@given(soup("wrong password", "already initialized", "a" * 700), st.integers(-9, 12))
def test_a_failures_log_becomes_one_short_line(log, status):
    message = restic_that_prints("")._explained(log, status).message
    assert len(message.splitlines()) == 1 and len(message) < 700


@must_reach
@given(soup().filter(lambda each: "\n" not in each), soup("A=", "export "))
def test_a_quoted_variable_is_read_back_or_its_file_is_reported(value, others):
    quoted = shlex.quote(value) if "'" in value else f"'{value}'"
    file, said = Mock(**{"read_text.return_value": f"{others}\nPLANTED={quoted}\n"}), []
    with patch.dict(os.environ, clear=True):
        load_environment(file, said.append)
        assert os.environ.get("PLANTED") == (None if said else value)
    reached(not said)


@pytest.mark.parametrize("text", ["", "a warning\n[]", "[null]", '[{"id": "--help", "tags": []}]'])
def test_an_answer_that_is_not_restics_is_a_failure_with_a_remedy(text):
    for call in (Restic.snapshots, lambda restic: restic.store_whole("tag", b"")):
        with pytest.raises(ResticFailed, match=r"cannot read\. Check"):
            call(restic_that_prints(text))


def test_a_tag_whose_number_is_too_long_marks_no_manifest():
    assert manifest_ids({"a": ["manifest-" + "9" * 5000], "b": ["manifest-2"]}) == ["b"]
