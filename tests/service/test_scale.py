"""What lists and sweeps cost as previews grow in number, in SQLite's steps and in rows decoded."""

import subprocess
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import pytest

from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable
from previewer.server import main
from previewer.server.auth.callers import Admin
from previewer.server.auth.identities import digest_of
from previewer.server.core import Outside
from previewer.server.model import Deploy, Phase, PullRequest
from previewer.server.previews.sweep import Sweep
from previewer.server.store import Store
from previewer.server.store.table import Table
from tests.support import records
from tests.support.memory_backend import MemoryBackend

FEW, MANY = 60, 600


class Site:
    def __init__(self, folder, store):
        settings, self.store = Settings(state_dir=folder), store
        self.outside = replace(Outside.real(settings, store), connect=lambda _: MemoryBackend())
        self.server = main.Server(settings, store, self.outside)
        identities = self.server.core.identities
        identities.issue(Admin(), "browser", digest_of("session"))
        self.headers = {
            "Authorization": f"Bearer {settings.admin_token_file.read_text().strip()}",
            "Cookie": f"{identities.preview_sessions.cookie_name('session')}=session",
            "Host": "localhost:8080",
        }
        self.repository = store.repositories.add(records.repository(id="0"))

    def grow_to(self, count):
        store = self.store
        with store.transaction():
            for number in range(store.previews.count() + 1, count + 1):
                facts = {"repository_id": "0", "number": number, "head_sha": records.A}
                pull = store.pull_requests.add(PullRequest(id=f"0#{number}", open=True, **facts))
                preview = records.preview(
                    name=f"shop-pr-{number}",
                    origin=self.repository.origin,
                    pull_request_id=pull.id,
                    phase=Phase.ASLEEP,
                    release=records.release(),
                    settled=True,
                )
                store.previews.add(preview)
                store.deploys.add(Deploy(owner_id=preview.id, sha=records.A, status="succeeded"))

    async def get(self, path):
        response = await self.client.get(path, headers=self.headers, allow_redirects=False)
        assert response.status == 200
        return await response.text()

    async def sweep(self, _):
        jobs = (each.job for each in self.server.whole.timers)
        sweep = next(each for each in jobs if getattr(each, "__func__", None) is Sweep.run)
        replace(sweep.__self__, call_worker=lambda id: None).run()


@pytest.fixture
async def site(tmp_path, store, aiohttp_client):
    site = Site(tmp_path, store)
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
            site = Site(tmp_path, store)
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
