"""Who gets a test copy, who is let in on its hosts, and what keeps its run from the preview."""

from types import SimpleNamespace

import pytest

from previewer.server.auth.callers import Admin, Job
from previewer.server.auth.identities import digest_of
from previewer.server.copies.catalog import Copies
from previewer.server.copies.rights import may_begin_from, may_copy
from previewer.server.model import Checkpoint, TokenLimits
from tests.support import records
from tests.support.views import BROWSER, PRIVATE, RELEASE, add_preview_with_views, api_of


@pytest.fixture
async def preview(rig, aiohttp_client):
    rig.api = await aiohttp_client(rig.server.create_app())
    return await add_preview_with_views(rig)


async def post(rig, path, secret="secret", **body):
    headers = {"Authorization": f"Bearer {secret}"}
    response = await rig.api.post(f"/api/v1{path}", headers=headers, json=body)
    return response.status, await response.json()


async def copy_of(rig, secret="secret", **asked):
    status, made = await post(rig, "/previews/shop/copies", secret, **asked)
    assert status == 202, made
    rig.gates.reopen(made[0]["id"])
    return SimpleNamespace(**made[0], header={"X-Previewer-Token": made[0]["token"]})


def limited_token(rig, *scopes, machines=5):
    limits = TokenLimits(name="-".join(scopes), scopes=scopes, machines=machines)
    rig.identities.issue(Admin(), "limited", digest_of(limits.name), limits=limits)
    return limits.name


async def test_the_app_is_told_the_previews_address_and_the_browser_the_copys(rig, preview):
    copy = await copy_of(rig)
    page = await rig.visitor(**copy.header).post(copy.url, headers={"Origin": copy.url})
    heard = rig.heard[-1].headers
    assert (heard["Host"], heard["Origin"]) == ("shop.preview.test", "https://shop.preview.test")
    assert "X-Previewer-Token" not in heard and api_of(page) == f"{copy.urls['api']}/x"
    assert {id for id, _ in rig.dials} == {copy.id}


@pytest.mark.parametrize(
    ("release", "asked", "status"),
    [(RELEASE, {}, 200), (PRIVATE, {}, 401), (RELEASE, {"checkpoint": "a"}, 401)],
    ids=["public", "private", "checkpoint"],
)
async def test_a_copy_is_as_private_as_its_source(rig, preview, release, asked, status):
    copy, other = await copy_of(rig, **asked), await copy_of(rig, **asked)
    rig.update(preview, release=release)
    for url in copy.urls.values():
        assert (await rig.visitor().get(url)).status_code == status
        assert (await rig.visitor(**copy.header).get(url)).status_code == 200
        assert (await rig.visitor(**other.header).get(url)).status_code == 401
    assert (await post(rig, "/previews/shop/copies", copy.token))[0] == 401


async def test_a_push_that_opens_the_preview_opens_no_copy_of_a_private_commit(rig, preview):
    rig.update(preview, release=PRIVATE)
    copy = await copy_of(rig)
    rig.update(preview, release=RELEASE)
    assert (await rig.visitor().get("/")).status_code == 200
    assert (await rig.visitor().get(copy.url)).status_code == 401
    assert (await rig.visitor(**copy.header).get(copy.url)).status_code == 200


async def test_a_browser_trades_the_token_for_a_cookie_that_other_sites_cannot_use(rig, preview):
    copy, browser = await copy_of(rig, checkpoint="a"), rig.visitor(**BROWSER)
    assert (await browser.get(f"{copy.url}/.previewer/enter?token=x")).status_code == 401
    page = await browser.get(f"{copy.url}/.previewer/enter?token={copy.token}&next=/cart")
    assert page.url == f"{copy.url}/cart" and "Cookie" not in rig.heard[-1].headers
    for origin, status in ((copy.url, 200), ("https://other.preview.test", 403)):
        answer = await browser.post(copy.urls["api"], headers={"Origin": origin})
        assert answer.status_code == status
    driven = rig.visitor(**BROWSER)
    await driven.get(copy.url, headers=copy.header)
    assert (await driven.get(copy.url)).status_code == 200
    assert (await browser.get(f"{copy.url}/.previewer/at/b")).status_code == 404


async def test_a_run_cannot_reach_the_preview_itself(rig, preview):
    copy = await copy_of(rig)
    for headers in (copy.header, {"Origin": copy.url}):
        assert (await rig.visitor(**headers).post("/")).status_code == 403
    link = await rig.visitor(**BROWSER, Referer=f"{copy.url}/").get("/cart")
    assert link.url == f"{copy.url}/cart"
    await post(rig, f"/copies/{copy.id}/end")
    assert (await rig.visitor(**copy.header).get(copy.url)).status_code == 410
    assert (await rig.visitor(**copy.header).post("/")).status_code == 403
    assert preview.id not in {id for id, _ in rig.dials}


async def test_a_copy_is_its_makers_alone_and_closes_with_their_token(rig, preview):
    copy = await copy_of(rig, checkpoint="a")
    assert (await post(rig, f"/copies/{copy.id}/renewals"))[0] == 200
    for verb in ("renewals", "end"):
        other = limited_token(rig, "create", *["exec"] * (verb == "end"))
        assert (await post(rig, f"/copies/{copy.id}/{verb}", other))[0] == 404
    rig.store.tokens.delete(id=rig.login.id)
    assert (await rig.visitor(**copy.header).get(copy.url)).status_code == 410


async def test_a_limited_token_stays_within_its_scopes_and_its_machines(rig, preview):
    path, secret = "/previews/shop/copies", limited_token(rig, "create", machines=2)
    assert (await post(rig, path, secret, checkpoint="a"))[0] == 403
    assert (await post(rig, path, secret, count=3))[0] == 409
    copy = await copy_of(rig, secret, count=2)
    assert (await post(rig, path, secret))[0] == 409
    status, refusal = await post(rig, "/previews/shop/commands", secret, kind="clone", name="more")
    assert status == 409 and "may have 2 machines" in refusal["error"]
    copies = rig.server.parts[Copies]
    copies.mark_ready(copies.get(copy.id))
    _, ended = await post(rig, f"/copies/{copy.id}/end", secret, keep=True)
    assert "scope checkpoint" in ended["error"] and not copies.get(copy.id).keeps


async def test_a_copys_inbox_needs_the_token_of_a_maker_who_may_read_mail(rig, preview):
    rig.update(preview, release=records.release(text='machine.services = ["mail"]'))
    port = rig.store.previews.last().held.project.endpoints["mail"].port
    await rig.text_guest("mail", port)
    own, limited = await copy_of(rig), await copy_of(rig, limited_token(rig, "create"))
    for copy, headers, status in (
        (own, {}, 401),
        (limited, limited.header, 403),
        (own, own.header, 200),
    ):
        assert (await rig.visitor(**headers).get(copy.urls["mail"])).status_code == status
    assert rig.dials == [(own.id, port)]


async def test_a_job_copies_only_its_own_pull_request_and_named_checkpoints(rig, monkeypatch):
    repository = records.repository()
    own, other = (records.preview(origin=repository.origin, pull_request_id=f"1#{n}") for n in "12")
    job = Job(rig.store, None, repository, own_pull=1)
    assert not await may_copy(job, own), "its workflow may be a fork's"
    monkeypatch.setattr(Job, "is_trusted", lambda self: True)
    assert await may_copy(job, own) and not await may_copy(job, other)
    for reason in ("manual", "report", "migration", "test"):
        saved = Checkpoint(preview_id=own.id, name="a", reason=reason, release=RELEASE)
        assert await may_begin_from(job, own, saved) == (reason == "manual")


async def test_without_a_wildcard_a_later_run_needs_no_new_certificate(rig, preview):
    async def may_have(url):
        asked = {"domain": url.removeprefix("https://")}
        return (await rig.api.get("/internal/certificate", params=asked)).ok

    assert await may_have("shop.preview.test")
    first, second = await copy_of(rig), await copy_of(rig)
    assert first.url != second.url and await may_have(first.url)
    copies = rig.server.parts[Copies]
    copies.mark_ended(copies.get(first.id))
    later = await copy_of(rig)
    assert later.url == first.url
    assert (await rig.visitor(**first.header).get(later.url)).status_code == 401
    rig.update(preview, release=records.release(text="".join(map(_process, range(15)))))
    status, refusal = await post(rig, "/previews/shop/copies")
    assert status == 409 and "certificate" in refusal["error"]


def _process(number):
    return f"[processes.p{number}]\nport = {9000 + number}\n"
