"""What the gateway changes in an app's answers: for views, for the bar, and for service workers."""

import gzip

import pytest
from aiohttp import web

from previewer.server.gateway.bar import allow_script
from tests.support.views import (
    BROWSER,
    TOKEN,
    add_preview_with_views,
    origin_of,
)


@pytest.fixture
async def preview(rig):
    return await add_preview_with_views(rig)


async def test_a_view_is_translated_both_ways_even_if_the_app_insists_on_gzip(rig, preview):
    async def app(request):
        seen = request.host, request.headers.get("Origin"), request.query.get("back")
        seen += (await request.text(),)
        headers = {
            "Content-Encoding": "gzip",
            "Location": "https://shop.preview.test/done",
            "Set-Cookie": "a=shop.preview.test; Domain=shop.preview.test; Path=/",
        }
        rig.heard.append(seen)
        body = gzip.compress(b" " * 10**6 + b'fetch("https://shop.preview.test/")')
        return web.Response(body=body, headers=headers, content_type="text/javascript")

    await rig.guest(app)
    view = origin_of(await (browser := rig.visitor()).get("/.previewer/base"))
    answer = await browser.post(
        view, params={"back": f"{view}/a"}, headers={"Origin": view}, content=view
    )
    own = "https://shop.preview.test"
    assert rig.heard[-1] == ("shop.preview.test", own, f"{own}/a", own)
    assert answer.text == " " * 10**6 + f'fetch("{view}/")'
    assert answer.headers["Location"] == f"{view}/done"
    assert answer.headers["Set-Cookie"] == "a=shop.preview.test; Path=/"


async def test_an_app_with_a_fixed_host_sees_that_in_a_view_too(rig, preview):
    release = rig.release(web={"port": 8000, "host_header": "localhost"})
    rig.store.checkpoints.update("a", release=release)
    view = origin_of(await (browser := rig.visitor(**TOKEN)).get("/.previewer/at/a"))
    await browser.post(view, headers={"Origin": view})
    assert (rig.heard[-1].host, rig.heard[-1].headers["Origin"]) == (
        "localhost",
        "http://localhost",
    )


async def test_only_a_visitor_who_asked_has_a_bar_on_live_pages(rig, preview):
    browser = rig.visitor(**BROWSER)
    plain = (await browser.get("/")).text
    await browser.get("/.previewer/bar")
    assert "Report a bug" in (await browser.get("/")).text.removeprefix(plain)
    assert (await browser.get("/", headers={"Sec-Fetch-Dest": "iframe"})).text == plain
    assert (await rig.visitor(**BROWSER).get("/")).text == plain
    await browser.get("/.previewer/bar/off")
    assert (await browser.get("/")).text == plain


@pytest.mark.parametrize(
    ("script", "is_strict"),
    [
        ("a()\nb()", False),
        ("\ufeff/* a */\n// b\n'use strict';\nc()", True),
        ("a('use strict')", False),
    ],
)
async def test_a_workers_script_keeps_its_lines_and_its_mode(rig, preview, script, is_strict):
    await rig.text_guest(script)
    assert (await rig.get("/sw.js"))[1] == script
    _, edited = await rig.get("/sw.js", **{"Service-Worker": "script"})
    added = edited.removesuffix(script.removeprefix("\ufeff"))
    assert "/.previewer/" in added and "\n" not in added
    assert added.startswith('"use strict";') == is_strict


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("default-src 'self'; img-src *", "default-src 'self' 'nonce-N'; img-src *"),
        ("script-src 'unsafe-inline'", "script-src 'unsafe-inline'"),
        ("script-src 'unsafe-inline' 'nonce-a'", "script-src 'unsafe-inline' 'nonce-a' 'nonce-N'"),
        ("script-src-attr 'none'", "script-src-attr 'none'"),
    ],
)
def test_the_bar_gets_past_a_policy_without_changing_what_else_does(policy, expected):
    assert allow_script(policy, "N") == expected
