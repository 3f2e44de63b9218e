"""Who enters a view, and whose it is. A view's machine is the rig's own guest."""

import asyncio
from datetime import timedelta

import httpx
import pytest
from aiohttp import web

from previewer.server.auth.callers import Admin
from previewer.server.auth.identities import digest_of
from previewer.server.gateway import limits
from previewer.server.model import AppCookie, AppSession, BugReport, Certificate, is_scratch
from previewer.server.views import catalog
from tests.support import records
from tests.support.views import (
    BROWSER,
    PRIVATE,
    TOKEN,
    add_base,
    add_preview_with_views,
    api_of,
    link_to,
    origin_of,
)


@pytest.fixture
async def preview(rig):
    return await add_preview_with_views(rig)


async def test_a_view_has_its_own_host_and_the_preview_stays_as_it_is(rig, preview):
    browser = rig.visitor(**TOKEN, **BROWSER)
    viewed = await browser.get('/.previewer/at/A?next=/"><script>')
    assert viewed.url.host.startswith("shop---") and viewed.headers["X-Previewer-View"] == "a"
    assert "will be thrown away" in viewed.text and '"><script>' not in viewed.text
    assert is_scratch(rig.dials[-1][0]) and rig.heard[-1].host == "shop.preview.test"
    assert "previewer-" not in rig.heard[-1].headers.get("Cookie", "")
    live = await browser.post("/")
    assert live.text == '<p>app <a href="https://shop--api.preview.test/x">'
    assert rig.dials[-1][0] == preview.id and "X-Previewer-View" not in live.headers


async def test_each_visitor_has_a_machine_and_finds_it_again(rig, preview):
    ann, bob = rig.visitor(**BROWSER), rig.visitor(**BROWSER)
    own = await ann.get("/.previewer/base?next=/cart")
    assert (await ann.post(own.url)).status_code == 200
    assert (await ann.get("/.previewer/base?next=/cart")).url == own.url
    copied = await bob.get(own.url)
    assert copied.url.host != own.url.host and copied.url.path == "/cart"
    assert len({id for id, _ in rig.dials}) == 2
    assert (await rig.visitor().post(own.url)).status_code == 401


async def test_a_script_with_a_token_needs_no_cookies(rig, preview):
    url = (await rig.visitor(**TOKEN).get("/.previewer/at/a")).url
    assert (await rig.visitor(**TOKEN).post(url)).headers["X-Previewer-View"] == "a"
    rig.identities.issue(Admin(), "cli", digest_of("other"))
    for token in ("other", "wrong"):
        assert (await rig.visitor(**{"X-Previewer-Token": token}).get(url)).status_code == 401


async def test_a_checkpoint_takes_write_permission_or_its_own_link(rig, preview):
    link_to(rig, preview, "a")
    for path in ("/.previewer/at/a", "/.previewer/at/none"):
        assert (await rig.get(path))[0].status == 403
        assert "/open/shop" in (await rig.get(path, **BROWSER))[0].headers["Location"]
    for path in ("at/b?key=key", "at/a?key=guess"):
        assert "Ask for a new link" in (await rig.get(f"/.previewer/{path}"))[1]
    for path in ("at/none", "at/a?id=earlier"):
        assert (await rig.get(f"/.previewer/{path}", **TOKEN))[0].status == 404
    page = await rig.visitor().get("/.previewer/at/a?key=key")
    assert page.headers["X-Previewer-View"] == "a"
    assert (await rig.visitor(**BROWSER).get(page.url)).url.path == "/open/shop"


async def test_a_link_does_not_open_a_private_preview(rig, preview):
    link_to(rig, preview, "a")
    page = await (guest := rig.visitor()).get("/.previewer/at/a?key=key")
    rig.update(preview, release=PRIVATE)
    for url in ("/.previewer/at/a?key=key", page.url, page.url.join("/.previewer/")):
        assert (await guest.get(url)).status_code == 401


@pytest.mark.parametrize(
    ("change", "status"),
    [("", 200), ("private", 401), ("published", 401), ("no key", 410), ("tenant", 401)],
)
async def test_a_call_to_a_second_host_needs_no_cookie_while_its_name_is_secret(
    rig, preview, change, status
):
    page = await rig.visitor(**TOKEN).get("/.previewer/at/a")
    api = httpx.URL(api_of(page))
    if change == "private":
        rig.update(preview, release=PRIVATE)
    elif change == "published":
        rig.store.certificates.add(Certificate(id=api.host, domain="preview.test", for_view=True))
    elif change == "tenant":
        api = api.copy_with(host=api.host.replace("--api--", "---"))
    elif change == "no key":
        api = page.url.copy_with(host=page.url.host.replace(".", "--api--000000000000.", 1))
    assert (await rig.visitor(Origin=origin_of(page)).post(api)).status_code == status
    assert (await rig.visitor(Origin=origin_of(page)).get(page.url)).status_code == 401
    assert (await rig.visitor(Origin="https://shop.preview.test").post(api)).status_code != 200


async def test_a_view_answers_only_its_own_pages(rig, preview):
    page = await (browser := rig.visitor()).get("/.previewer/base")
    for origin, status in ((origin_of(page), 200), ("https://shop.preview.test", 403)):
        assert (await browser.post(page.url, headers={"Origin": origin})).status_code == status


async def test_a_tenant_has_a_host_of_one_label_and_the_cookies_of_the_main_one(rig, preview):
    browser = rig.visitor(**BROWSER)
    page = await browser.get("/.previewer/base")
    browser.cookies.set("session", "mine", page.url.host)
    tenant = await browser.get(page.url.copy_with(host=page.url.host.replace(".", "---acme.", 1)))
    assert tenant.headers["X-Previewer-View"] == "base" and tenant.url.host.count(".") == 2
    assert (rig.heard[-1].host, rig.heard[-1].cookies) == (
        "acme.shop.preview.test",
        {"session": "mine"},
    )


@pytest.mark.parametrize("change", ["private", "revoked"])
async def test_a_request_that_waits_for_a_view_is_checked_again(rig, preview, change):
    link_to(rig, preview, "a")
    page = await (guest := rig.visitor()).get("/.previewer/at/a?key=key")
    (view,), heard = rig.views.of(preview.id), len(rig.heard)
    rig.gates.hold(view.id)
    request = asyncio.create_task(guest.get(page.url))
    await rig.demands.get()
    if change == "private":
        rig.update(preview, release=PRIVATE)
    else:
        rig.store.tokens.delete(kind="view")
    rig.gates.reopen(view.id)
    assert ((await request).status_code, len(rig.heard)) == (410, heard)


async def test_a_stream_from_a_view_ends_when_the_preview_turns_private(rig, preview, monkeypatch):
    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"first\n")
        await asyncio.Future()

    monkeypatch.setattr(limits, "RECHECK_SECONDS", 0.01)
    await rig.guest(stream)
    async with rig.visitor().stream("GET", "/.previewer/base") as response:
        lines = response.aiter_lines()
        assert await anext(lines) == "first"
        rig.update(preview, release=PRIVATE)
        with pytest.raises(httpx.RemoteProtocolError):
            await anext(lines)


async def test_a_view_whose_app_gives_no_answer_can_be_left(rig, preview):
    rig.guest_ports.clear()
    page = await rig.visitor(**TOKEN, **BROWSER).get("/.previewer/at/a")
    assert (page.status_code, page.headers["X-Previewer-View"]) == (502, "a")
    assert "Leave the view" in page.text and "previewer logs" not in page.text


@pytest.mark.parametrize("table", ["tokens", "checkpoints"])
async def test_a_view_ends_with_its_checkpoint_or_its_link(rig, preview, table):
    link_to(rig, preview, "a")
    page = await (guest := rig.visitor(**BROWSER)).get("/.previewer/at/a?key=key")
    getattr(rig.store, table).delete()
    page = await guest.get(page.url)
    assert (page.status_code, len(rig.heard)) == (410, 1) and "Go to the preview" in page.text


@pytest.mark.parametrize("new_base", [False, True])
@pytest.mark.parametrize("changed", [False, True])
async def test_a_view_starts_again_unannounced_only_if_nobody_changed_it(
    rig, preview, changed, new_base
):
    page = await (browser := rig.visitor(**BROWSER)).get("/.previewer/base?next=/cart")
    await browser.request("POST" if changed else "GET", page.url)
    if new_base:
        add_base(rig, preview)
        assert (await browser.get(page.url)).url == page.url
    rig.views.close(*rig.views.of(preview.id))
    page = await browser.get(page.url)
    assert ("changes in it were thrown away" in page.text) == changed
    if changed:
        page = await browser.get(page.url.join("/.previewer/again?next=/cart"))
    assert (page.status_code, page.url.path) == (200, "/cart")


async def test_the_bar_says_that_memory_was_lost(rig, preview):
    page = await (browser := rig.visitor(**TOKEN, **BROWSER)).get("/.previewer/at/a")
    assert "saved memory" not in page.text
    rig.views.of(preview.id)[0].booted = True
    assert "without its saved memory" in (await browser.get(page.url)).text


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("/a%3Fb=c", "/a?b=c"),
        ("/caf%C3%A9%0D%0A", "/caf%C3%A9%0D%0A"),
        *((each, "/") for each in ("//other.test", "/%5Cother.test", "https://other.test", "")),
    ],
)
async def test_next_never_leaves_the_preview(rig, preview, asked, expected):
    answer = await rig.ask(f"GET /.previewer/live?next={asked} HTTP/1.1")
    assert f"Location: {expected}\r\n".encode() in answer


async def test_a_reports_session_is_only_for_those_with_write_permission(rig, preview):
    cookie = AppCookie(label="shop--api", name="session", value="theirs")
    session = AppSession(label="shop--api", cookies=[cookie]).model_dump_json()
    place = {"preview_id": preview.id, "pull_request_id": None, "command_id": "a"}
    place |= {"label": "shop--api", "path": "/reset?token=hush", "sha": records.A}
    sealed = rig.server.core.vault.seal(session)
    rig.store.bug_reports.add(BugReport(author="ann", text="Bad", sealed_session=sealed, **place))
    link_to(rig, preview, "a")
    for headers, cookies in ((TOKEN, {"session": "theirs"}), ({}, {})):
        await rig.visitor(**headers).get("/.previewer/at/a?key=key")
        heard = rig.heard[-1]
        assert (heard.host, heard.path_qs) == ("shop--api.preview.test", "/reset?token=hush")
        assert heard.cookies == cookies
    for accept in ("text/html", "*/*"):
        assert b"hush" not in await rig.ask("GET /.previewer/at/a HTTP/1.1", f"Accept: {accept}")


@pytest.mark.parametrize(("path", "cookies"), [("at/a", {"session": "mine"}), ("base", {})])
async def test_a_visitors_login_to_the_app_goes_with_them_into_a_checkpoint(
    rig, preview, path, cookies
):
    (browser := rig.visitor(**TOKEN)).cookies.set("session", "mine", "shop.preview.test")
    await browser.get(f"/.previewer/{path}")
    assert rig.heard[-1].cookies == cookies


async def test_strangers_take_no_view_from_a_reviewer(rig, preview, monkeypatch):
    async def enter(**headers):
        return await (visitor := rig.visitor(**headers)).get("/.previewer/base"), visitor

    await enter(**TOKEN)
    page, writer = await enter()
    await writer.post(page.url)
    kept = rig.views.of(preview.id)
    assert [(await enter())[0].status_code for _ in range(2)] == [200, 503]
    monkeypatch.setattr(catalog, "IN_USE", timedelta(seconds=-1))
    assert [(await enter())[0].status_code for _ in range(5)] == [200] * 5
    assert rig.views.of(preview.id)[:2] == kept


async def test_a_reviewer_gets_a_view_while_strangers_use_them_all(rig, preview):
    for _ in range(3):
        await rig.visitor().get("/.previewer/base")
    for _ in range(5):
        assert (await rig.visitor(**TOKEN).get("/.previewer/base")).status_code == 200


@pytest.mark.parametrize("headers", [{"User-Agent": "Slackbot"}, {"Sec-Purpose": "prefetch"}])
async def test_a_link_that_nobody_has_clicked_starts_no_machine(rig, preview, headers):
    assert (await rig.visitor(**headers).get("/.previewer/base")).status_code == 503
    assert not rig.views.of(preview.id)


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("POST", {"Origin": "VIEW"}),
        ("POST", {"Origin": "null", "Sec-Fetch-Site": "same-site"}),
        ("GET", {"Origin": "VIEW", "Connection": "Upgrade", "Upgrade": "websocket"}),
        ("GET", {"Referer": "VIEW/"}),
        ("GET", {"Referer": "VIEW/", **BROWSER}),
    ],
)
async def test_no_request_of_a_views_page_reaches_the_preview(rig, preview, method, headers):
    page = await (browser := rig.visitor()).get("/.previewer/base")
    headers = {name: value.replace("VIEW", origin_of(page)) for name, value in headers.items()}
    answer = await browser.request(method, "/delete?id=1", headers=headers)
    assert answer.status_code == 403 or answer.url == page.url.join("/delete?id=1")
    assert all(is_scratch(id) for id, _ in rig.dials)
    own = {"Origin": "null", "Sec-Fetch-Site": "same-origin"}
    assert (await browser.post("/", headers=own)).status_code == 200


async def test_a_form_that_hides_its_origin_passes_once_no_view_runs(rig, preview):
    await rig.visitor().get("/.previewer/base")
    rig.views.close(*rig.views.of(preview.id))
    hidden = {"Origin": "null", "Sec-Fetch-Site": "same-site"}
    assert (await rig.visitor().post("/", headers=hidden)).status_code == 200


async def test_a_ticket_works_once(rig, preview):
    page = await rig.visitor(**TOKEN).get("/.previewer/at/a")
    replayed = await rig.visitor().get(page.history[1].url)
    assert (replayed.status_code, replayed.history) == (401, [])


async def test_a_browser_that_keeps_no_cookies_starts_one_view(rig, preview):
    browser = rig.visitor(**BROWSER)
    request = browser.build_request("GET", "/.previewer/base")
    while request:
        request.headers.pop("Cookie", None)
        request = (page := await browser.send(request, follow_redirects=False)).next_request
    assert (page.status_code, len(rig.views.of(preview.id))) == (401, 1)


async def test_starting_again_gives_a_new_machine_and_keeps_the_login(rig, preview):
    (browser := rig.visitor(**TOKEN)).cookies.set("session", "mine", "shop.preview.test")
    first = await browser.get("/.previewer/at/a")
    second = await browser.get(first.url.join("/.previewer/again"))
    assert second.url.host != first.url.host and len({id for id, _ in rig.dials}) == 2
    assert rig.heard[-1].cookies == {"session": "mine"}
