"""Whatever a guest's browser says of a page, a review gives a verdict or a plain error."""

import base64
import io
import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from previewer.common.errors import Invalid, PreviewerError, Stopped
from previewer.server.reviews.pictures import as_webp
from previewer.server.reviews.text import compare_text
from previewer.server.reviews.verdict import Marked, judge, kind_of
from previewer.server.runloop.deadline import Deadline
from previewer.server.tours import tab as tabs
from previewer.server.tours.captures import Box, Capture, Layout, Line, Shot
from previewer.server.tours.devtools import DevTools
from previewer.server.tours.itinerary import Itinerary
from tests.support.fuzzing import fewer_examples, must_reach, nearly, phrase, reached, soup

SITE = "https://shop.example.test"
WORDS = ("http://[", f"{SITE}/\ud800", "\ud800", float("inf"))


def png(colour, size=(24, 24)):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def request(id, kind, url, status):
    sent = {"type": kind, "frameId": "t", "request": {"url": url, "method": "GET"}}
    return [
        ["Network.requestWillBeSent", {"requestId": id, **sent}],
        ["Network.responseReceived", {"requestId": id, "response": {"status": status}}],
        ["Network.loadingFinished", {"requestId": id}],
    ]


def page(status):
    """Return a page's events, what page.js says of it, and the results of some calls."""
    box = [0, 0, 9, 9]
    return {
        "events": [
            *request("1", "Document", f"{SITE}/", 200),
            *request("2", "Fetch", f"{SITE}/api", status),
            ["Runtime.exceptionThrown", {"exceptionDetails": {"exception": {}, "text": "a"}}],
            ["Runtime.consoleAPICalled", {"type": "error", "args": [{"value": "a"}]}],
            ["Page.javascriptDialogOpening", {"type": "alert"}],
        ],
        "layout": {"url": f"{SITE}/", "height": 9, "lines": [["a", box]], "links": [f"{SITE}/a"]}
        | {"media": [box], "moving": []},
        "results": {
            "Target.createBrowserContext": {"browserContextId": "c"},
            "Target.createTarget": {"targetId": "t"},
            "Target.attachToTarget": {"sessionId": "s"},
            "Page.captureScreenshot": {"data": base64.b64encode(png("red")).decode()},
        },
    }


def browser_with(events, layout, results):
    """Return the protocol's near end, with a browser that says these things at the far one."""
    devtools, unread = DevTools(Deadline(lambda: False)), []
    results = {"Runtime.evaluate": {"result": {"value": json.dumps(layout)}}} | results

    def send(data, deadline):
        call = json.loads(data[:-1])
        for method, params in events if call["method"] == "Page.navigate" else ():
            unread.append({"sessionId": "s", "method": method, "params": params})
        unread.append({"id": call["id"], "result": results.get(call["method"], {})})

    def poll(seconds):
        if not unread:
            raise Stopped("The page waits for something that never comes.")
        devtools._hear(json.dumps(unread.pop(0)).encode() + b"\0")

    devtools._browser = SimpleNamespace(send=send, poll=poll)
    return devtools


@st.composite
def pages(draw):
    sound = page(draw(st.integers(100, 599)))
    events, results = sound["events"], sound["results"]
    at, call = draw(st.integers(0, len(events) - 1)), draw(st.sampled_from(list(results)))
    holder, key = draw(st.sampled_from([(events[at], 1), (results, call), (sound, "layout")]))
    holder[key] = draw(nearly(st.just(holder[key]), WORDS))
    return sound


@must_reach
@given(pages())
def test_a_browsers_messages_give_a_capture_that_can_be_stored(said):
    with patch.object(tabs, "QUIET_SECONDS", 0), suppress(PreviewerError):
        tab = tabs.Tab(browser_with(**said), lambda url: url.startswith(f"{SITE}/"), ())
        capture = tab.visit(f"{SITE}/", lambda _: Path("a.png"), ["desktop", "phone"])
        kind_of(capture)
        texts = [capture.leads_to or "", *capture.calls, *(e.text for e in capture.problems)]
        assert all(len(each.encode()) <= 8000 for each in texts)
        reached(capture.shots)


MESSAGE = st.integers().map(lambda n: b'{"sessionId": "s", "method": "a", "params": [%d]}\0' % n)


@must_reach
@given(
    st.lists(nearly(MESSAGE, (b"\0", b"[" * 2000)), max_size=3).map(b"".join), st.integers(1, 99)
)
def test_a_browsers_bytes_give_the_same_events_however_they_are_cut(data, size):
    def heard(size):
        devtools, events = DevTools(Deadline(lambda: False)), []
        devtools.listeners["s"] = lambda *event: events.append(event)
        with suppress(PreviewerError):
            for start in range(0, len(data), size):
                devtools._hear(data[start : start + size])
        return events

    events = heard(size)
    assert events == heard(len(data) + 1)
    reached(events)


@must_reach
@given(nearly(st.tuples(*[st.integers(0, 255)] * 3).map(png), (b"\0" * 4, b"\xff" * 4, b"\x7f")))
def test_a_picture_is_encoded_anew_or_refused(data):
    with suppress(Invalid):
        served = as_webp(Marked(SimpleNamespace(read_bytes=lambda: data), [Box(9, 9, 0, 10**7)]))
        assert Image.open(io.BytesIO(served), formats=["WEBP"]).size == (24, 24)
        reached()


LINK = phrase([f"{SITE}/", f"{SITE}/a/", f"{SITE}.other/", SITE], soup("?", "#/", "1", "logout"))


@must_reach
@given(st.lists(LINK, max_size=4), st.booleans())
def test_links_lead_only_to_the_apps_own_pages_and_to_each_once(links, first):
    (itinerary := Itinerary([SITE], [], ["private/"])).add(links * 2, first=first)
    places = list(itinerary)
    assert len({*places}) == len(places) <= len(links)
    assert all(each.origin == SITE and each.path.startswith("/") for each in places)
    reached(places)


TEXT = st.lists(phrase(["", "Total ", "Now it is " * 20], ["1", "2", "a b"]), max_size=4)


@given(TEXT, TEXT, TEXT, TEXT)
def test_changed_lines_are_the_pages_own_and_a_steady_change_is_found(one, two, three, four):
    change = compare_text((one, two), (three, four))
    assert {*change.removed} <= {*range(len(one))} - change.varying[0] or one != two
    assert {*change.added} <= {*range(len(three))}
    assert len(change.diff) == len(change.removed) + len(change.added)
    assert not compare_text((one, two), (one, four)).diff
    assert bool(compare_text((one, one), (three, three)).diff) == (one != three)


BOX = st.builds(Box, *[st.sampled_from([0, 9, 4000, 10**7])] * 4)
LAYOUT = st.builds(
    Layout,
    url=st.just(SITE),
    height=st.sampled_from([0, 24, 10**7]),
    lines=st.lists(st.builds(Line, st.sampled_from(["a b", "a c", ""]), BOX), max_size=2),
    media=st.lists(BOX, max_size=1),
    moving=st.lists(BOX, max_size=1),
    links=st.just([]),
)
SIGHTING = st.tuples(st.sampled_from([200, 200, 200, 404, 500, None]), LAYOUT, st.integers(0, 2))


@fewer_examples(4)
@given(st.lists(SIGHTING, min_size=4, max_size=4))
def test_any_layouts_get_a_verdict_and_a_side_never_differs_from_itself(tmp_path_factory, seen):
    with TemporaryDirectory(dir=tmp_path_factory.getbasetemp()) as folder:
        for number, picture in enumerate([png("red"), png("blue"), png("red", (9, 40))]):
            Path(folder, str(number)).write_bytes(picture)
        captures = [
            Capture(status, shots={"phone": Shot(layout, Path(folder, str(number)))})
            for status, layout, number in seen
        ]
        verdict = judge(captures[:2], captures[2:], (), is_new=False)
        assert all(map(as_webp, verdict.pictures.values()))
        assert verdict.change != "same" or not verdict.diff
        assert judge(captures[:2], captures[:2], (), is_new=False).change == "same"


@pytest.mark.parametrize(
    "fault",
    [
        {"results": page(200)["results"] | {"Target.attachToTarget": True}},
        {"results": page(200)["results"] | {"Page.captureScreenshot": {"data": "a"}}},
        {"events": request("1", "Document", f"{SITE}/", None)},
        {
            "events": request("1", "Document", "http://[", 200),
            "layout": page(200)["layout"] | {"url": ""},
        },
    ],
)
def test_a_message_that_is_not_the_protocols_is_a_plain_error(monkeypatch, fault):
    monkeypatch.setattr(tabs, "QUIET_SECONDS", 0)
    with pytest.raises(PreviewerError, match="message that previewer cannot read"):
        tab = tabs.Tab(browser_with(**page(200) | fault), lambda url: url.startswith(SITE), ())
        tab.visit(f"{SITE}/", lambda _: Path("a.png"), ["desktop"])


def test_a_damaged_picture_is_not_taken_for_a_failing_disk(tmp_path):
    (file := tmp_path / "a.png").write_bytes(png("red")[:50])
    with pytest.raises(Invalid, match="damaged picture"):
        as_webp(Marked(file))


def test_a_mark_is_drawn_no_further_than_just_outside_its_picture(tmp_path):
    (file := tmp_path / "a.png").write_bytes(png("red"))
    with patch("PIL.ImageDraw.ImageDraw.rectangle") as rectangle:
        as_webp(Marked(file, [Box(5, 5, 10**7, 10**7)]))
    assert rectangle.call_args.args == ((2, 2, 30, 30),)
