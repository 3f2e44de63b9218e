"""What lists and sweeps cost as previews grow in number, in SQLite's steps and in rows decoded."""

import subprocess
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import pytest

from previewer.common.errors import Unavailable
from previewer.server.store import Store
from previewer.server.store.table import Table
from tests.support.crowd import Site
from tests.support.memory_backend import MemoryBackend

FEW, MANY = 60, 600


@pytest.fixture
async def site(tmp_path, store, aiohttp_client):
    site = Site(tmp_path, store, MemoryBackend())
    with closing(site.outside.loop):
        site.client = await aiohttp_client(site.server.create_app())
        yield site


@contextmanager
def counting(store, monkeypatch):
    costs, validate = Counter(), Table._validate
    store._database._reader.set_progress_handler(lambda: costs.update(["steps"]), 100)
    with monkeypatch.context() as patch:
        patch.setattr(Table, "_validate", lambda *row: costs.update(["rows"]) or validate(*row))
        yield costs
    store._database._reader.set_progress_handler(None, 0)


async def test_ten_times_the_previews_cost_ten_times_and_a_page_no_more(site, store, monkeypatch):
    whole = {
        "/api/v1/previews": site.get,
        "/metrics": site.get,
        "/?q=none": site.get,
        "": site.sweep,
    }
    pages = {"/": site.get, "/api/v1/previews?limit=20&before=shop-pr-40": site.get}
    steps = {}
    for count in (FEW, MANY):
        site.grow_to(count)
        for path, ask in (whole | pages).items():
            await ask(path)
            with counting(store, monkeypatch) as costs:
                await ask(path)
            assert not costs["rows"], path
            steps[path, count] = costs["steps"]
    for path in whole | pages:
        growth = MANY / FEW if path in whole else 1
        assert steps[path, MANY] <= (steps[path, FEW] + 2) * growth * 1.1, (path, steps)


async def test_pages_follow_each_other_and_a_search_finds_what_a_row_shows(site):
    site.grow_to(FEW)
    first = await site.get("/")
    assert first.count('class="name"') == 50 and 'href="/?before=shop-pr-11"' in first
    rest = await site.get("/?before=shop-pr-11")
    assert rest.count('class="name"') == 10 and "Older previews" not in rest
    listed = await site.get("/api/v1/previews?limit=2&before=shop-pr-9")
    assert listed.index("shop-pr-8") < listed.index("shop-pr-7") and "shop-pr-6" not in listed

    for query in ("shop-pr-1", "https://shop-pr-1--api.example.test/cart?a=1"):
        found = await site.get(f"/?q={query}")
        assert found.index('id="row-shop-pr-1"') < found.index('id="row-shop-pr-19"')
        assert found.count('class="name"') == 11
    assert "Older previews" in await site.get("/?q=Asleep")


def test_a_preview_can_be_removed_from_a_full_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100M", "none", tmp_path], check=True)
    try:
        with ExitStack() as stack:
            store = stack.enter_context(closing(Store(tmp_path / "previewer.db")))
            site = Site(tmp_path, store, MemoryBackend())
            site.grow_to(1)
            stack.callback(site.outside.loop.close)
            store.reserve.fill()
            subprocess.run(["cp", "/dev/zero", tmp_path / "filling"], capture_output=True)
            with pytest.raises(Unavailable, match="disk is full"):
                site.grow_to(2)
            site.server.core.service.remove(store.previews.last())
            assert store.previews.last().spec.removed_at
    finally:
        subprocess.run(["umount", tmp_path], check=True)


async def test_a_page_after_an_unknown_preview_is_refused(site):
    response = await site.client.get("/api/v1/previews?limit=1&before=x", headers=site.headers)
    assert response.status == 404
