"""Whatever a reviewer's browser holds, and whichever page they name in a bug report."""

from types import SimpleNamespace
from urllib.parse import urlsplit

from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict

from previewer.common.config.settings import Settings
from previewer.common.errors import Invalid
from previewer.server.bug_reports.capture import _add_cookies
from previewer.server.bug_reports.page import Reporting
from previewer.server.bug_reports.screen import Screen
from previewer.server.model import AppSession
from tests.support.fuzzing import must_reach, nearly, phrase, reached

SETTINGS = Settings()
SITE = SETTINGS.preview_url("shop", False)


def screen():
    session = AppSession(label="shop")
    return Screen(preview_id="1", label="shop", path="/", sha=None, session=session)


COOKIES = nearly(phrase(["a=", "b=c; a="], st.text("12", max_size=2)), (";", "=", "\udcff", "\n"))
FOLDER = nearly(phrase("/", st.text("a/", max_size=3)), (";", "; Domain=a"))


@must_reach
@given(st.lists(st.tuples(COOKIES, FOLDER), min_size=1, max_size=3))
def test_a_captured_session_can_be_stored_and_its_cookies_bring_no_attributes(probes):
    seen = screen()
    for cookies, path in probes:
        request = SimpleNamespace(headers=CIMultiDict(Cookie=cookies))
        visit = SimpleNamespace(request=request, address=SimpleNamespace(label="shop"))
        _add_cookies(seen, visit, path)
    assert Screen.model_validate_json(seen.model_dump_json()) == seen
    for each in seen.session.cookies:
        assert ";" not in each.name + each.value + each.path
        assert (each.name + each.value).isprintable()
        reached()


PAGE = phrase(["/", f"{SITE}/", f"{SITE.upper()}?"], st.text("a/?#é", max_size=4))


@must_reach
@given(nearly(PAGE, ("//", "\\", "@", ":", "[", "\n", "/.previewer", "²")))
def test_a_corrected_page_stays_on_the_preview(page):
    form = Reporting(None, SETTINGS, None, None, None, None)
    try:
        found = form.corrected(SimpleNamespace(answers_on="shop".__eq__), screen(), page)
    except Invalid:
        return
    assert urlsplit(SITE + found.path).netloc == urlsplit(SITE).netloc
    assert not urlsplit(found.path.replace("\\", "/")).netloc
    assert found.path.isascii() and found.path.isprintable()
    reached()
