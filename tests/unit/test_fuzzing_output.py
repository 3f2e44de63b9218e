"""Whatever a guest prints: its logs, what listens in it, and its survey of its databases."""

import json
import re
from array import array
from contextlib import nullcontext, suppress

from hypothesis import given
from hypothesis import strategies as st

from previewer.common.config.settings import Limits
from previewer.common.terminal import coloured
from previewer.server.comparisons.db_reader.digests import FORMS, FRAME
from previewer.server.comparisons.measure import compare
from previewer.server.comparisons.measure.survey import Unmeasured
from previewer.server.deploy.diagnosis import MAX_LINE, MAX_LINES, diagnose
from previewer.server.deploy.listeners import Listeners
from previewer.server.deploy.remedies import CAUSES, Circumstances
from previewer.server.model import Deploy, StepResult
from previewer.server.web.dashboard.deploy_log import log_page
from previewer.server.web.dashboard.output import Lines
from tests.support.fuzzing import (
    altered,
    damaged,
    must_reach,
    nearly,
    phrase,
    reached,
    soup,
)
from tests.support.records import project

PROJECTS = [project(), project('machine.python = "3"\nmachine.node = "22"')]
KNOWN_CAUSE = st.sampled_from(CAUSES).flatmap(lambda cause: st.from_regex(cause.pattern))
LINE = KNOWN_CAUSE | soup("error", "#1 0.1 ", "9" * 5000)


@must_reach
@given(
    st.lists(LINE, min_size=1, max_size=2).map("\n".join),
    st.sampled_from(PROJECTS),
    st.sampled_from([(), ("a.example",)]),
)
def test_a_failed_steps_output(output, deployed, blocked):
    found = diagnose("It failed.", output, Circumstances(deployed, Limits(), blocked=blocked))
    assert len(found.lines) <= MAX_LINES
    assert all(len(line) <= MAX_LINE for line in found.lines)
    reached(found.lines)


# Port 8000 is the process's own, and 3000 the one that it announces.
SOCKET = phrase(["0100007F", "0200007F", "0" * 8, "0" * 32], [":1F40\n", ":0BB8\n", ":0016\n"])


@must_reach
@given(nearly(phrase(SOCKET, SOCKET, "ticks ", st.integers(0), "\n"), ("\n", "9" * 5000, "٣")))
def test_a_guests_listeners(report):
    if remedy := Listeners.parse(report).remedy(PROJECTS[0], "web", "on port 3000"):
        assert remedy.startswith("It listens on")
        reached()


ESCAPES = ("\x1b[", "\x1b]8;;", "\x1b\\", "\x07", "38;5;", "48;2;", "1", "m", "²", "9" * 5000)
LOG = damaged(
    "==> build\n\x1b[1;31merror\x1b[0m <b>\n\x1b[38;2;1;2;3mx\x1b]8;;http://a\x1b\\y",
    "==> web/current <==\n2026-01-02 03:04:05.000000006  \x1b[38;5;200m<i>\n",
    words=ESCAPES,
) | soup(*ESCAPES)


@given(LOG.map(coloured))
def test_a_coloured_log_brings_no_markup_of_its_own(text):
    steps = (StepResult(name="build", status="failed"),)
    deploy = Deploy(owner_id="p", sha="a", status="failed", steps=steps)
    lines = [
        html for each in log_page(deploy, text.split("\n"), None).sections for _, html in each.lines
    ]
    assert len(lines) == text.count("\n") + 1
    assert "<" not in re.sub(r'<span class="[\w ]*">|</span>', "", "".join(lines))
    assert set(re.findall(r"</?(\w*)", Lines().feed(text + "\n"))) <= {"div", "a", "b", "span"}


def _survey(*digests):
    sums = {"values": 2, "width": 9, "longest": 9, "uniform": False}
    columns = [
        {
            "name": name,
            "type": "varchar(9)",
            "kind": "json" if name == "b" else "text",
            "options": 0,
            "sums": sums | {"digest": each, "row_digest": each},
        }
        for name, each in zip("abc", digests, strict=False)
    ]
    table = {"name": "t", "id": None, "file": None, "rows": 2, "key": ["a"], "columns": columns}
    tables = [table | {"indexes": {"i": 1}, "constraints": {}}]
    tables[0]["references"] = [{"columns": ["b"], "table": "t", "to": ["a"]}]
    return {"databases": [{"engine": "sqlite", "name": "db", "tables": tables}], "skipped": []}


@must_reach
@given(st.lists(st.integers(1, 4), min_size=5, max_size=5), st.data())
def test_a_guests_surveys_and_hashes(tmp_path_factory, digests, data):
    # One part at most is spoilt, since the first that is refused hides the rest.
    spoilt = data.draw(st.sampled_from([None, None, None, "before", "after", "hashes", "parts"]))
    surveys = {"before": _survey(*digests[:2]), "after": _survey(*digests[2:])}
    if spoilt in surveys:
        surveys[spoilt] = data.draw(altered(surveys[spoilt], (1, "b")))
    hashes = st.lists(st.integers(-1, 2), min_size=2, max_size=2)

    def open_side(side):
        def ask(request, output):
            if "columns" not in request:
                output(json.dumps(surveys[side]).encode())
                return
            frames = (
                FRAME.pack(each["number"], form, 2, 2) + array("q", data.draw(hashes)).tobytes()
                for each in request["columns"]
                for form in range(len(FORMS) if each["parts"] and spoilt == "parts" else 6)
            )
            stream = b"".join(frames)
            if spoilt == "hashes":
                stream = data.draw(damaged(stream, words=(bytes(8), b"\xff" * 8)))
            output(stream)

        return nullcontext(ask)

    with suppress(Unmeasured):
        databases, _ = compare(open_side, tmp_path_factory.getbasetemp(), lambda: None)
        tables = [table for each in databases for table in each.tables]
        assert all(table.values_lost >= 0 for table in tables)
        reached(tables)
