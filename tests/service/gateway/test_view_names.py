"""Views on a server with no wildcard certificate, where Caddy asks before it gets each one."""

import pytest

from previewer.server.gateway.view_certificates import STRANGERS_CERTIFICATES, VIEW_CERTIFICATES
from previewer.server.model import Checkpoint
from tests.support.views import (
    BROWSER,
    RELEASE,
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


@pytest.fixture
async def caddy(rig, preview, aiohttp_client):
    client = await aiohttp_client(rig.server.create_app())

    async def may_have(host):
        return (await client.get("/internal/certificate", params={"domain": host})).ok

    assert await may_have("shop.preview.test")
    return may_have


async def enter(rig, caddy, path, name="shop"):
    """Enter as a new browser, have Caddy ask for each host on the way, and end the view."""
    page = await rig.visitor(**TOKEN).get(f"https://{name}.preview.test/.previewer/{path}")
    for host in {each.url.host for each in (*page.history, page)}:
        assert await caddy(host)
    return page


def end_views(rig):
    for id in rig.store.previews.ids():
        for view in rig.views.of(id):
            rig.views.close(view)


async def test_a_repositorys_views_pass_a_few_names_on(rig, preview, caddy):
    for number in range(30):
        other = rig.add_preview(name=f"shop-{number}", release=RELEASE)
        saved = Checkpoint(preview_id=other.id, name="a", reason="manual", release=RELEASE)
        rig.store.checkpoints.add(saved)
        pages = [await enter(rig, caddy, path, other.name) for path in ("at/a", "base")]
        assert [each.headers["X-Previewer-View"] for each in pages] == ["a", "base"]
        assert pages[0].url.host != pages[1].url.host and "shop" not in pages[0].url.host
        assert "storage" in pages[0].history[1].headers["Clear-Site-Data"]
        end_views(rig)
        rig.store.certificates.delete(for_view=False)
    assert rig.store.certificates.count() == 2 * len(RELEASE.labels("shop"))


async def test_code_that_is_not_trusted_alike_shares_no_name_and_has_a_weekly_limit(rig, caddy):
    hosts = []
    for number in range(VIEW_CERTIFICATES):
        add_base(
            rig, other := rig.add_preview(name=f"p{number}", origin=f"o{number}", release=RELEASE)
        )
        page = await enter(rig, caddy, "base", other.name)
        hosts += [page.url.host] if page.is_success else []
        end_views(rig)
    assert "ask the operator for a wildcard" in page.text
    assert len(set(hosts)) == len(hosts) == VIEW_CERTIFICATES // len(RELEASE.labels("shop"))
    assert rig.store.certificates.count(for_view=True) <= VIEW_CERTIFICATES


async def test_a_made_up_name_gets_no_certificate(rig, caddy):
    host = (await enter(rig, caddy, "base")).url.host
    for other in (host.replace(".", "--api--0.", 1), host.replace(".", "---a.", 1), f"a{host}"):
        assert not await caddy(other)


async def test_a_tab_whose_name_was_passed_on_never_reaches_the_later_view(rig, preview, caddy):
    link_to(rig, preview, "a")
    first = await (guest := rig.visitor(**BROWSER)).get("/.previewer/at/a?key=key")
    end_views(rig)
    assert (await enter(rig, caddy, "at/b")).url.host == first.url.host
    assert (await guest.post(first.url)).status_code == 410
    assert (await guest.get(first.url)).headers["X-Previewer-View"] == "a"
    assert (await rig.visitor(**BROWSER).get(first.url)).status_code == 401


async def test_a_published_key_opens_nothing(rig, caddy):
    page = await enter(rig, caddy, "base")
    assert (await rig.visitor(Origin=origin_of(page)).get(api_of(page))).status_code == 401


async def test_strangers_who_enter_all_at_once_get_only_their_share(rig, caddy):
    hosts = set()
    for number in range(6):
        add_base(rig, rig.add_preview(name=f"p{number}", origin=f"o{number}", release=RELEASE))
        page = await rig.visitor().get(f"https://p{number}.preview.test/.previewer/base")
        hosts |= {each.url.host for each in page.history[1:]}
    assert sum([await caddy(each) for each in hosts]) == STRANGERS_CERTIFICATES
