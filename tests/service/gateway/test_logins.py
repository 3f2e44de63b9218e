"""Who may use a login, and what their browser gets. Here a command is its own output."""

import json

import pytest
from aiohttp import web

from previewer.common.errors import Invalid
from previewer.server.auth.callers import Admin
from previewer.server.auth.identities import digest_of
from previewer.server.deploy.login_command import LoginCommands, LoginFailed
from previewer.server.deploy.login_output import parse_login
from previewer.server.model import DefaultBranch, Secret, SecretTarget, Use, own_origin
from tests.support import records
from tests.support.views import BROWSER, TOKEN

COOKIE = {"cookies": {"session": "a=b/c"}}


@pytest.fixture
def add_preview(rig, monkeypatch):
    def run(self, machine, command):
        try:
            return parse_login(command.encode())
        except Invalid as error:
            raise LoginFailed(error.message, error.hint, "Traceback") from None

    def add(printed, **fields):
        release = records.release(text=f"logins.admin = {json.dumps(json.dumps(printed))}")
        return rig.add_preview(release=release, **fields)

    monkeypatch.setattr(LoginCommands, "run", run)
    rig.identities.issue(Admin(), "cli", digest_of("secret"))
    return add


async def test_cookies_come_on_a_plain_redirect_and_count_as_a_write(rig, add_preview):
    preview = add_preview(COOKIE)
    response, _ = await rig.get("/.previewer/as/Admin?next=/cart")
    assert (response.status, response.headers["Location"]) == (302, "/cart")
    assert response.headers["Set-Cookie"] == "session=a=b/c; Path=/; SameSite=Lax; Secure"
    assert rig.gates.use(preview.id) is Use.WRITTEN
    assert (await rig.get("/.previewer/as/nobody"))[0].status == 404


@pytest.mark.parametrize("holding", ["secrets", "own_secrets", "dump"])
async def test_a_public_preview_with_something_private_asks_for_a_reviewer(
    rig, add_preview, holding
):
    add_preview(COOKIE, holds=frozenset({holding}), public=frozenset({holding}))
    assert (await rig.get("/.previewer/"))[0].status == 200
    assert (await rig.get("/.previewer/as/admin"))[0].status == 403
    assert "/open/shop" in (await rig.get("/.previewer/as/admin", **BROWSER))[0].headers["Location"]
    assert "Set-Cookie" in (await rig.get("/.previewer/as/admin", **TOKEN))[0].headers


async def test_a_secret_that_stays_outside_closes_the_logins_too(rig, add_preview):
    origin, target = own_origin(add_preview(COOKIE).id), SecretTarget(hosts=("pay.example",))
    rig.store.secrets.add(Secret(origin=origin, name="KEY", sealed="", target=target))
    assert (await rig.get("/.previewer/"))[0].status == 200
    assert (await rig.get("/.previewer/as/admin"))[0].status == 403
    assert "Set-Cookie" in (await rig.get("/.previewer/as/admin", **TOKEN))[0].headers


@pytest.mark.parametrize(
    ("link", "reached"),
    [
        ("/redirects", "/cart"),
        ("/greets", "/cart"),
        ("/script", "/script"),
        ("/expired", "/expired"),
    ],
)
async def test_a_path_goes_on_to_next_once_the_app_has_logged_in(rig, add_preview, link, reached):
    async def app(request):
        status = {"/redirects": 302, "/second": 302, "/expired": 410}.get(request.path, 200)
        response = web.Response(status=status, text=request.cookies.get("session", "nobody"))
        if request.path == "/script":
            response = web.Response(text="<form>nobody", content_type="text/html")
            response.set_cookie("csrftoken", "1")
        response.headers["Location"] = "/second" if request.path == "/redirects" else "/home"
        if request.path in ("/second", "/greets"):
            response.set_cookie("session", "admin")
        return response

    await rig.guest(app)
    add_preview({"path": f"https://shop.preview.test{link}?token=1"})
    page = await (browser := rig.visitor(**BROWSER)).get("/.previewer/as/admin?next=/cart")
    assert (page.url.path, page.text.removeprefix("<form>")) == (
        reached,
        "admin" if reached == "/cart" else "nobody",
    )
    assert (await browser.get("/home")).url.path == ("/cart" if link == "/script" else "/home")


@pytest.mark.parametrize(
    ("printed", "said"),
    [
        ("hush", "no JSON object"),
        ({}, "no cookies, storage or path"),
        ({"hush": {}}, "a key other than"),
        ({"cookies": ["hush"]}, "wrong cookies"),
        ({"cookies": {"a": "hush; Domain=preview.test"}}, "a character that a cookie cannot hold"),
        ({"cookies": {"__Host-previewer-visitor": "hush"}}, "keeps for its own"),
        ({"cookies": {"a": "hush" * 1024}}, "longer than 4096 bytes"),
        ({"path": "//other.test/hush"}, "not on one of the app's hosts"),
        ({"path": "https://blog.preview.test/hush"}, "not on one of the app's hosts"),
    ],
)
async def test_bad_output_is_explained_and_not_repeated(rig, add_preview, printed, said):
    add_preview(printed)
    response, text = await rig.get("/.previewer/as/admin")
    assert (response.status, "Set-Cookie" in response.headers) == (502, False)
    assert said in text and "hush" not in text


async def test_its_errors_are_as_private_as_its_logs(rig, add_preview):
    repository = rig.store.repositories.add(records.repository(private=True))
    rules = DefaultBranch(
        id=repository.origin, project=records.project('preview.access = "public"')
    )
    rig.store.default_branches.add(rules)
    add_preview("broken", origin=repository.origin)
    response, text = await rig.get("/.previewer/as/admin")
    assert response.status == 502 and "Traceback" not in text
    assert "Traceback" in (await rig.get("/.previewer/as/admin", **TOKEN))[1]


@pytest.mark.parametrize(
    "printed",
    [
        b'\xef\xbb\xbf{"storage": {"user": {"id": 1}}}\r\n',
        b'{noise}\nLoaded {3}\r\n{\r\n  "storage": {\r\n    "user": {"id": 1}\r\n  }\r\n}\r\n\r\n',
    ],
)
def test_output_is_read_as_programs_really_print_it(printed):
    assert parse_login(printed).storage == {"user": '{"id": 1}'}


async def test_a_link_that_only_greets_leads_on(rig, add_preview):
    await rig.scripted_guest(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>Welcome")
    add_preview({"path": "/magic"})
    page = await rig.visitor(**BROWSER).get("/.previewer/as/admin?next=/cart")
    assert page.text.endswith('<meta http-equiv="refresh" content="0; url=/cart">')


async def test_a_replaced_page_cannot_smuggle_a_domain_into_a_cookie(rig, add_preview):
    await rig.scripted_guest(b"HTTP/1.1 200 OK\r\nSet-Cookie: a=b; Dom\xffain=preview.test\r\n\r\n")
    add_preview({"path": "/magic"})
    page = await rig.visitor(**BROWSER).get("/.previewer/as/admin?next=/cart")
    assert all("Domain" not in str(each.headers) for each in page.history) and page.history[1:]
