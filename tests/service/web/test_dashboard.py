"""What the dashboard says of previews in states that are slow to reach on a machine."""

import html
import re
import secrets
from datetime import timedelta

import pytest

from previewer.common.config import package_tools
from previewer.common.config.project import Project
from previewer.common.config.settings import DumpSettings
from previewer.server.auth.callers import Admin, Person
from previewer.server.auth.identities import digest_of
from previewer.server.model import (
    ORPHAN_ORIGIN,
    Command,
    Deploy,
    Event,
    Fate,
    Phase,
    PullRequest,
    now,
    own_origin,
)
from previewer.server.previews import checkpoints
from previewer.server.shells.npm import NpmFiles
from previewer.server.store.last_backup import LastBackup, note_backup
from previewer.server.store.masked_dumps import MaskedDump, Result
from tests.support import records
from tests.support.records import PROCESS, A, B

SERVING = {"phase": Phase.RUNNING, "release": records.release(A), "settled": True}


class Tab:
    def __init__(self, site, login=None):
        caller = Person(login, site.identities.repositories) if login else Admin()
        site.identities.issue(caller, "browser", digest_of(secret := secrets.token_urlsafe()))
        cookie = f"{site.identities.preview_sessions.cookie_name('session')}={secret}"
        self.headers = {"Cookie": cookie, "Origin": site.settings.url, "Accept": "text/html"}
        self._client = site.client

    async def open(self, path, **form):
        """Its status, and its text without markup."""
        response = await self._client.request(
            "POST" if form else "GET", path, data=form, headers=self.headers, allow_redirects=False
        )
        self.source = (await response.text()).partition("<main")[2]
        return response.status, " ".join(html.unescape(re.sub("<.*?>", " ", self.source)).split())


def add_pull(site, name, preview=SERVING, **fields):
    added = site.add_preview(name, **preview)
    id = site.store.repository_of(added.origin).id
    values = {"repository_id": id, "number": 7, "open": True, "head_sha": A} | fields
    pull = site.store.pull_requests.add(PullRequest(id=f"{id}#7", **values))
    return site.store.previews.update(added.id, pull_request_id=pull.id)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("", ["blog", "shop"]),
        ("q=+CART+ada", ["shop"]),
        ("q=acme/blog%237", ["blog"]),
        ("author=Ada&utm_source=x", ["shop"]),
        ("repository=acme/blog", ["blog"]),
        ("state=trouble", ["blog"]),
        ("state=asleep", []),
    ],
)
async def test_the_list_is_searched_and_filtered_by_its_url(site, query, found):
    add_pull(site, "shop", title="Fix the <script>cart", branch="fix/cart", author="ada")
    add_pull(site, "blog", SERVING | {"notice": "It crashes."}, title="Typo", author="bo")
    await (tab := Tab(site)).open(f"/?{query}")
    assert re.findall(r'id="row-(\w+)"', tab.source) == found and "<script>" not in tab.source


@pytest.mark.parametrize(
    ("fields", "tone", "words"),
    [
        ({}, "good", "running"),
        ({"sha": B, "settled": False}, "busy", "queued"),
        ({"notice": "The process web keeps exiting. Run `previewer logs`."}, "warn", "exiting"),
        ({"sha": B, "restored": "demo"}, "warn", "Restored to demo, so bbbbbbb is not served"),
        ({"unavailable_since": now()}, "bad", "Its node does not answer"),
    ],
)
async def test_only_a_preview_with_no_trouble_is_green(site, fields, tone, words):
    site.add_preview(**SERVING | fields)
    for path in ("/", "/previews/shop"):
        _, text = await (tab := Tab(site)).open(path)
        assert re.search(r'class="dot (\w+)', tab.source)[1] == tone
        assert words in text and "previewer logs" not in text


async def test_a_push_that_waits_for_a_slot_says_so(site):
    preview = site.add_preview(**SERVING | {"sha": B, "settled": False})
    for id in (*map(str, range(site.settings.limits.builds)), preview.id):
        site.slots.request(id, "o")
    assert "bbbbbbb waits for a build slot" in (await Tab(site).open("/"))[1]


async def test_each_error_names_its_own_commit(site):
    broken = {"head_sha": "c" * 40, "refusal": "It is not valid TOML.", "refusal_is_fault": True}
    preview = add_pull(site, "shop", SERVING | {"sha": B, "restored": "demo"}, **broken)
    old = site.store.deploys.add(Deploy(owner_id=preview.id, sha=A, status="succeeded"))
    failed = site.store.deploys.add(
        Deploy(owner_id=preview.id, sha=B, status="failed", error="No.")
    )
    _, text = await (tab := Tab(site)).open(f"/previews/shop?deploy={old.id}")
    assert "ccccccc was not deployed It is not valid TOML." in text
    assert "The deploy of bbbbbbb failed Read its log No." in text and failed.id in tab.source
    assert "This is an older deploy" in text


async def test_a_form_that_is_sent_twice_acts_once(site):
    site.add_preview(**SERVING)
    for kind in ("sleep", "destroy"):
        for _ in "12":
            assert (await Tab(site).open("/previews/shop", kind=kind, once="k"))[0] == 303
    assert [each.action for each in site.store.audit.all()] == ["sleep", "destroy"]


async def test_a_redeploy_is_of_the_commit_that_was_named(site):
    site.add_preview(**SERVING | {"sha": B})
    status, text = await Tab(site).open("/previews/shop", kind="redeploy", form="redeploy", value=A)
    assert (status, site.store.commands.count()) == (409, 0) and "There has been a push" in text


async def test_a_refusal_is_shown_although_its_form_has_gone(site):
    site.add_preview(**SERVING)
    status, text = await Tab(site).open("/previews/shop", kind="restore", form="x", name="demo")
    assert status == 404 and text.count("has no checkpoint 'demo'") == 1


async def test_a_forks_approval_shows_the_whole_commit(site):
    add_pull(site, "shop", {"sha": None}, provenance="fork", head_sha=B, author="eve")
    _, text = await Tab(site, "maintainer").open("/previews/shop")
    assert f"eve asks to have {B} built" in text and f"Build and run this commit? {B}" in text


async def test_a_reader_has_no_terminal_settings_or_output_of_a_private_preview(site):
    site.add_preview(private=False, restricted=True)
    tab = Tab(site, "stranger")
    pages = ("terminal", "terminal/socket", "settings", "output", "output/lines", "output/download")
    assert {(await tab.open(f"/previews/shop/{each}"))[0] for each in pages} == {403}
    assert (await tab.open("/previews/shop/settings", kind="share"))[0] == 403
    assert site.demands.empty()


@pytest.mark.parametrize("path", ["/previews/shop/terminal/socket", "/api/v1/previews/shop/ssh"])
async def test_no_websocket_opens_for_another_site(site, path):
    site.add_preview(**SERVING)
    headers = Tab(site).headers | site.log_in()[1] | {"Origin": "http://shop.localhost:8080"}
    with pytest.raises(Exception, match="403"):
        await site.client.ws_connect(path, headers=headers)


async def test_the_admins_page_works_without_a_node(site):
    note_backup(site.settings.state_dir, LastBackup(at=now(), previews=3, whole=False))
    _, text = await Tab(site).open("/admin")
    assert "No node answers" in text and "of 3 previews, and is not whole" in text


async def test_the_admins_page_shows_a_stale_dump(site, tmp_path):
    named = DumpSettings(file=tmp_path / "shop.dump", mask=tmp_path / "mask.toml")
    site.settings.dumps["acme/shop"] = named
    dump = MaskedDump.of(site.settings.state_dir, named)
    dump.update(stamp=dump.stamp(), ended=True, error="The column <b>.a has no rule.")
    dump.file.touch()
    dump.update(result=Result(dump_digest="a", rules_digest="b", made_at=now(), rows=1200))
    _, text = await Tab(site).open("/admin")
    assert "acme/shop stale" in text and "1,200 rows" in text and "<b>.a has no rule" in text


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("output", "All processes"),
        ("terminal", "Open a new shell"),
        ("settings", "Secrets of acme/shop"),
        ("comparisons/c1", "It is being measured"),
    ],
)
async def test_each_of_a_previews_pages_is_in_its_frame(site, monkeypatch, page, words):
    monkeypatch.setattr(NpmFiles, "read", lambda *_: b"")
    preview = add_pull(site, "shop", title="Fix the cart")
    site.store.commands.add(Command(id="c1", owner_id=preview.id, kind="diff"))
    status, text = await Tab(site).open(f"/previews/shop/{page}")
    assert status == 200 and "Fix the cart" in text and words in text


def shelve(site, preview, reason, **fields):
    """As its worker would leave it. Returns the end of its wait, as pages give it."""
    checkpoints.keep(site.store, preview.id, held := preview.status.release, "kept", reason, reason)
    gone = {"phase": Phase.EXPIRED, "release": None, "fallback": reason, "fallback_release": held}
    records.update(site.store, preview.id, waiting_since=(since := now()), **gone, **fields)
    return f"{since + timedelta(days=14):%F %R} UTC"


def with_commit(site, text=PROCESS, **fields):
    """A preview of a commit that the server's mirror has, so that a deploy can be forecast."""
    preview = site.add_preview(**SERVING)
    sha = site.mirrors[preview.origin].add_empty(text)
    return records.update(site.store, preview.id, sha=sha, **fields)


async def test_a_closed_preview_is_listed_apart_and_says_until_when_its_data_waits(site):
    end = shelve(site, add_pull(site, "shop", open=False), "closed", closed_at=now())
    tab = Tab(site)
    assert "shop" not in (await tab.open("/"))[1]
    assert "shop" in (await tab.open("/?state=closed"))[1]
    _, text = await tab.open("/previews/shop")
    assert f"Its data waits in the checkpoint closed until {end}" in text
    assert "It holds the preview's own data, which is lost with it" in text
    assert not re.search("Wake|Redeploy|Reset|Restore", text)


async def test_the_dialogs_of_an_expired_preview_say_where_its_data_is(site):
    shelve(site, with_commit(site), "expired")
    _, text = await Tab(site).open("/previews/shop")
    assert "Its data will be brought back from the checkpoint expired" in text
    assert "The data from before will be in the checkpoint expired" in text


async def test_the_dialogs_promise_no_checkpoint_where_there_is_no_data(site):
    with_commit(site, phase=Phase.FAILED, release=None)
    _, text = await Tab(site).open("/previews/shop")
    assert text.count("It has no data, and will get a newly seeded database") == 2
    assert "checkpoint before" not in text


async def test_a_redeploy_foresees_a_rewind_and_is_refused_if_its_dialog_did_not(site):
    with_commit(site, release=records.release(migrations={"migrations/001.sql": "edited"}))
    tab = Tab(site)
    assert "Its data will be rewound" in (await tab.open("/previews/shop"))[1]
    status, text = await tab.open("/previews/shop", kind="redeploy", form="redeploy", expect="kept")
    assert (status, site.store.commands.count()) == (409, 0) and "has changed since" in text
    assert (await tab.open("/previews/shop", kind="redeploy", expect="rewound"))[0] == 303


async def test_a_rewind_and_a_crash_are_told_afterwards(site):
    preview, fate = site.add_preview(**SERVING), Fate(data="rewound", saved="before-a")
    site.store.deploys.add(Deploy(owner_id=preview.id, sha=A, status="succeeded", fate=fate))
    site.store.events.add(Event(preview_id=preview.id, kind="crashed"))
    _, text = await Tab(site).open("/previews/shop")
    assert text.count("The data from before is in the checkpoint before-a") == 2
    assert "stopped unexpectedly" in text


async def test_a_push_that_fails_after_a_restore_is_not_blamed_on_the_restore(site):
    preview = site.add_preview(**SERVING | {"sha": B, "restored": "demo", "error": "It broke."})
    site.store.deploys.add(Deploy(owner_id=preview.id, sha=B, status="failed", error="It broke."))
    _, text = await Tab(site).open("/previews/shop")
    assert "The deploy of bbbbbbb failed" in text and "is not served" not in text


async def test_settings_say_what_the_app_really_has(site):
    preview = site.add_preview(
        **SERVING | {"restored": "demo", "env": {"KEY": "new"}, "release": records.release(env={})}
    )
    site.vault.put(preview.origin, {"KEY": "a secret value"})
    site.vault.put(own_origin(preview.id), {"OWN": "another value"})
    _, text = await (tab := Tab(site)).open("/previews/shop/settings")
    assert "The restored app does not have this value yet" in text
    assert "not the secret of the same name" in text and "of this preview alone" in text
    await tab.open("/previews/shop/settings", kind="restart")
    assert site.store.commands.last().kind == "restart"


@pytest.mark.parametrize("page", ["", "/settings"])
async def test_blocked_mail_is_shown_with_its_remedy(site, page):
    site.add_preview(**SERVING | {"blocked": ("smtp.test:587",)})
    _, text = await Tab(site).open(f"/previews/shop{page}")
    assert "smtp.test:587" in text and 'services = ["mail"]' in text


async def test_an_adopted_orphan_offers_nothing_that_would_be_refused(site):
    site.store.previews.add(records.preview(origin=ORPHAN_ORIGIN, **SERVING))
    _, text = await Tab(site).open("/previews/shop")
    assert "Destroy" in text and not re.search("Redeploy|Reset|Restart", text)


async def test_allowing_one_host_does_not_give_a_dumps_app_the_internet(site):
    preview = site.add_preview(holds=frozenset(["dump"]), **SERVING)
    await Tab(site).open("/previews/shop/settings", kind="allow_host", name="api.example.com")
    assert "api.example.com" in site.node.allowed[preview.id]
    assert "*" not in site.node.allowed[preview.id]


@pytest.mark.parametrize("holds", [[], ["dump"]])
async def test_allowing_one_host_stores_no_list_that_lacks_pips_files(site, monkeypatch, holds):
    def fail():
        raise package_tools.unknown_pip_files()

    preview = site.add_preview(holds=frozenset(holds), **SERVING)
    listing = {
        "processes": {"web": {"port": 8000}},
        "egress": {} if holds else {"allow": ["a.test"]},
    }
    form = {"kind": "allow_host", "name": "api.test"}
    monkeypatch.setattr(package_tools, "pip_index", str)
    monkeypatch.setattr(package_tools, "default_pip_files", fail)
    with site.firewall.receiving(preview.id, Project.model_validate(listing)):
        _, text = await Tab(site).open("/previews/shop/settings", **form)
        assert "mirrors.pip" in text and site.store.workload(preview.id).egress_override is None
        monkeypatch.setattr(package_tools, "default_pip_files", lambda: "https://files.test/a")
        await Tab(site).open("/previews/shop/settings", **form)
    assert {"api.test", "files.test"} <= set(site.store.workload(preview.id).egress_override)
