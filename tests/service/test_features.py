"""A feature is one folder: without it and its line in main.py, the server still works."""

import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import ClientSession, CookieJar

import previewer
from previewer.common.config.settings import Settings
from previewer.server.core import Outside
from previewer.server.gateway.listener import listen
from previewer.server.main import FEATURES, Server
from previewer.server.model import Checkpoint, Phase
from previewer.server.uploads.service import Upload
from tests.service.previews.conftest import Scenario
from tests.simulation.world import simulating
from tests.support import records
from tests.support.memory_backend import MemoryBackend

# What each leaves on the pages below, as long as it is installed.
TRACES = {
    "secrets": "Secrets of",
    "shells": "/terminal",
    "views": "/.previewer/at/saved",
    "logins": "Log in as admin",
    "bug_reports": "Report a bug",
    "comparisons": "Compare",
    "orphans": "Orphans",
}


def all_but(name):
    return [each for each in FEATURES if each != name]


def test_no_program_imports_a_feature(tmp_path):
    """With every feature's folder deleted, every other module still loads."""
    root = Path(previewer.__file__).parent
    shutil.copytree(root, tmp_path / "previewer")
    for name in FEATURES:
        shutil.rmtree(tmp_path / "previewer/server" / name)
    load_all = """if True:
        import importlib, pkgutil, previewer
        for each in pkgutil.walk_packages(previewer.__path__, "previewer."):
            each.name.endswith("__main__") or importlib.import_module(each.name)
        print(previewer.__file__)"""
    done = subprocess.run(
        [sys.executable, "-c", load_all], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.startswith(str(tmp_path)), done.stderr


@pytest.mark.parametrize("absent", FEATURES)
def test_previews_are_deployed_saved_and_restored_without_it(absent, monkeypatch):
    monkeypatch.setattr(Scenario, "features", all_but(absent))
    with simulating() as site, closing(Scenario(site)) as world:
        id = world.call(lambda server: _upload_or_open(world, server)) or world.open()
        world.settle()
        assert world.answers(id)
        assert world.command(id, "checkpoint", "one").status == "succeeded"
        assert world.answers(id) and len(world.rows(id)) == 2
        assert world.command(id, "restore", "one").status == "succeeded"
        assert len(world.rows(id)) == 1
        assert world.command(id, "redeploy").status == "succeeded"
        diff = world.command(id, "diff", "one")
        assert diff.error == (
            "This server does not have the command diff." if absent == "comparisons" else None
        )


def _upload_or_open(world, server):
    if server.pulls:
        return None
    commit = world.commits.add(world.commits.add(None))
    return server.uploads.take(
        Upload("upload", "upload-1", commit.sha, commit.parent.sha), commit
    ).owner_id


@pytest.mark.parametrize("absent", [None, *FEATURES])
async def test_every_page_opens_without_it_and_has_no_link_to_it(
    absent, store, tmp_path, unused_tcp_port
):
    settings = Settings(state_dir=tmp_path, listen=f"127.0.0.1:{unused_tcp_port}")
    outside = replace(Outside.real(settings, store), connect=lambda _: MemoryBackend())
    with closing(outside.loop):
        server = Server(settings, store, outside, all_but(absent))
        repository = store.repositories.add(records.repository())
        release = records.release(text='logins.admin = "login"')
        preview = store.previews.add(
            records.preview(
                origin=repository.origin, phase=Phase.RUNNING, release=release, settled=True
            )
        )
        store.checkpoints.add(
            Checkpoint(preview_id=preview.id, name="saved", reason="manual", release=release)
        )
        token = settings.admin_token_file.read_text().strip()
        async with (
            listen(settings, server.create_app(), server.core.gateway),
            ClientSession(settings.url, cookie_jar=CookieJar(unsafe=True)) as client,
        ):
            await client.post("/login", data={"token": token}, headers={"Origin": settings.url})
            pages = [
                "/",
                "/admin",
                *(f"/previews/shop{tab}" for tab in ("", "/output", "/settings")),
            ]
            asked = [(path, {}) for path in pages]
            asked += [
                (path, {"Authorization": f"Bearer {token}"})
                for path in ("/metrics", "/api/v1/previews/shop")
            ]
            asked += [
                (
                    "/.previewer/",
                    {"Host": settings.preview_host("shop", False), "X-Previewer-Token": token},
                )
            ]
            text = ""
            for path, headers in asked:
                response = await client.get(path, headers=headers, allow_redirects=False)
                assert response.status == 200, path
                text += await response.text()
    assert {name for name, trace in TRACES.items() if trace in text} == TRACES.keys() - {absent}
