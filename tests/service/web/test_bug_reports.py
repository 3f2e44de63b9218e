"""A reported address can hold a login's token, so only those who may see the data get all of it."""

import pytest

from previewer.common.config.settings import Settings
from previewer.server.auth.callers import Admin
from previewer.server.auth.identities import digest_of
from previewer.server.auth.preview_sessions import PreviewSession
from previewer.server.bug_reports.posts import render_bug_report
from previewer.server.bug_reports.service import BugReports
from previewer.server.model import BugReport, Checkpoint
from previewer.server.policy import Privacy
from tests.service.web.test_dashboard import SERVING, Tab
from tests.support import records


@pytest.mark.parametrize(
    ("path", "posted"),
    [
        ("/", "/"),
        ("/cart", "/cart"),
        ("/cart/", "/cart/"),
        ("/reset?token=hush", "/reset?…"),
        ("/reset#hush", "/reset#…"),
        ("/?hush", "/?…"),
        ("/#/reset/hush", "/#…"),
        ("/reset/hush", "/reset/…"),
        ("/reset;jsessionid=hush", "/…"),
        ("/reset%3Fhush", "/…"),
        ("/hush123", "/…"),
        ("/hush-abc-def", "/…"),
        ("/hushabcdefghijkl", "/…"),
        ("/hush@example.com", "/…"),
    ],
)
def test_the_pull_request_gets_at_most_the_paths_first_word(path, posted):
    preview = records.preview()
    place = {"preview_id": preview.id, "pull_request_id": "1#1", "command_id": "c"}
    report = BugReport(author="ann", text="It broke.", path=path, sha=records.A, **place)
    saved = Checkpoint(
        preview_id=preview.id, name="report", reason="report", release=records.release()
    )
    comment = render_bug_report(Settings(), report, preview, saved, Privacy())
    assert f"seen at `{posted}`" in comment and "hush" not in comment


async def test_the_dashboard_shows_all_of_it_only_to_writers_and_its_sender(site):
    site.add_preview(private=False, **SERVING)
    sender, form = Tab(site, "reader"), "/report/shop?path=/reset%3Ftoken=hush"
    sent = {"id": "12345678", "text": "It broke."}
    response = await site.client.post(form, data=sent, headers=sender.headers)
    assert "Thank you" in (page := await response.text()) and "/reset?token=hush" in page

    # The comment has the report's id.
    for path in ("/report/shop?id=12345678", "/previews/shop"):
        stranger = Tab(site, "stranger")
        assert "It broke." in (await stranger.open(path))[1] and "hush" not in stranger.source
    assert "hush" in (await Tab(site, "maintainer").open("/previews/shop"))[1]


async def test_the_api_lists_reports_with_the_whole_page_only_for_writers(site):
    site.add_preview(private=False, **SERVING)
    page = "http://shop.localhost:8080/reset?token=hush"
    await Tab(site, "reader").open(
        "/report/shop", id="12345678", text="One.\r\n\r\nTwo.", page=page
    )
    for login, path in (("maintainer", "/reset?token=hush"), ("stranger", "/reset?…")):
        _, (report,) = await site.ask("GET", "/previews/shop/reports", site.log_in(login)[1])
        assert (report["path"], report["text"]) == (path, "One.\n\nTwo.")


@pytest.mark.parametrize("fault", ["revoked", "removed", "elsewhere", "reserved"])
async def test_a_refused_report_keeps_its_text(site, fault):
    preview, tab = site.add_preview(private=False, **SERVING), Tab(site, "maintainer")
    if fault == "revoked":
        site.store.tokens.delete()
    elif fault == "removed":
        records.update(site.store, preview.id, removed_at=preview.created_at)
    page = {"elsewhere": "https://other.test/a", "reserved": "/.previewer/base"}.get(fault, "/a")
    status, text = await tab.open("/report/shop", id="12345678", text="My long story", page=page)
    assert status >= 400 and "was not sent" in text and "My long story" in text
    assert not site.store.bug_reports.count()


async def test_one_guest_is_not_refused_for_anothers_reports(site):
    preview = site.add_preview(**SERVING)
    site.identities.issue(Admin(), "share", digest_of("link"), preview.id)

    async def report(number, browser):
        (guest := Tab(site)).headers["Cookie"] = (
            f"previewer-share-shop=link; previewer-browser={browser}"
        )
        site.client.session.cookie_jar.clear()
        return (await guest.open("/report/shop", id=f"{number:08}", text="Bad"))[0]

    assert [await report(number, "ann") for number in range(6)] == [303] * 5 + [409]
    assert await report(6, "bob") == 303


async def test_a_session_goes_after_its_checkpoint(site):
    preview = site.add_preview(**SERVING)
    saved = Checkpoint(preview_id=preview.id, name="report", reason="report", release=preview.held)
    place = {"preview_id": preview.id, "pull_request_id": None, "path": "/", "sha": records.A}
    for id in (site.store.checkpoints.add(saved).id, "gone"):
        report = BugReport(author="ann", text="Bad", command_id=id, sealed_session="x", **place)
        site.store.bug_reports.add(report)
    BugReports(store=site.store, vault=site.vault, previews=None).drop_unused_sessions()
    assert [each.sealed_session for each in site.store.bug_reports.all()] == ["x", None]


async def test_a_writer_who_tries_a_share_link_stays_a_writer(site):
    preview = site.add_preview(**SERVING)
    site.identities.issue(Admin(), "share", digest_of("link"), preview.id)
    for login, kind in (("maintainer", "browser"), ("stranger", "share")):
        headers = Tab(site, login).headers
        response = await site.client.get("/share/link", headers=headers, allow_redirects=False)
        sealed = response.headers["Location"].partition("ticket=")[2]
        ticket = site.identities.preview_sessions.read("ticket", preview, sealed, PreviewSession)
        assert site.store.tokens.get(ticket.token_id).kind == kind
