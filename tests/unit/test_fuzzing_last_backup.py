"""Whatever the note of the last backup holds, `doctor` reports on it."""

import json
from pathlib import Path
from unittest.mock import patch

from hypothesis import example, given
from hypothesis import strategies as st

from previewer.admin.backup.checks import _last
from previewer.server.store.last_backup import last_backup
from tests.support.fuzzing import must_reach, nearly, reached

NOTE = {"format": 1, "at": "2026-01-02T03:04:05Z", "whole": True}
TIMES = ("2026-01-02", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59")


@must_reach
@given(nearly(st.integers(0).map(lambda count: NOTE | {"previews": count}), TIMES))
@example(NOTE | {"previews": 1, "at": "2026-01-02T03:04:05"})
def test_a_note_is_reported_or_counts_as_none(note):
    with patch.object(Path, "read_bytes", lambda _: json.dumps(note).encode()):
        backup = last_backup(Path("state"))
    assert ("none has been made" in _last(backup, is_scheduled=True).detail) == (backup is None)
    reached(backup)
