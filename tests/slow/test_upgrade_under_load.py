"""Visitors during `host install`, with the real playbook, pip, systemd, server, node and gVisor."""

import socket
import zipfile
from types import SimpleNamespace

import httpx
import pytest

from previewer.admin import install
from previewer.admin.demo.installation import free_port
from tests.support import systemd
from tests.support.cli import NOTES, Checkout, Cli
from tests.support.load import APP, under_load
from tests.support.overlay_host import PLAYBOOKS, overlay_host, without_packages

pytestmark = pytest.mark.skipif(not systemd.SYSTEMD.exists(), reason="It needs systemd.")

CONFIG = """
listen = "127.0.0.1:{port}"
url = "https://ci.example.test"
preview_domain = "previews.example.test"
[node]
runtime = "gvisor"
state_dir = "{folder}/node"
socket = "/run/systemd/node.sock"
"""
PACKAGE = "/opt/previewer/venv/lib/*/site-packages/previewer"


def play(host, config, added=None, status=0):
    """Install this release, or one that has some more text at the end of the `added` files."""

    def write_other_wheel(folder):
        with zipfile.ZipFile(path := write_wheel(folder)) as wheel:
            files = {name: wheel.read(name) for name in wheel.namelist()}
        with zipfile.ZipFile(path, "w") as wheel:
            for name, content in files.items():
                wheel.writestr(name, content + (added or {}).get(name, "").encode())

    write_wheel = install.write_wheel
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(install, "write_wheel", write_other_wheel)
        host.prepare(config)
    playbook = without_packages((PLAYBOOKS / "host.yml").read_text())
    return host.play(playbook, stopped=False, status=status)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("upgrade"), free_port()
    config = CONFIG.format(port=port, folder=folder)
    with overlay_host(folder, systemd.FAKES) as host, systemd.running_systemd(host):
        try:
            play(host, config)
            token = host.run("cat /var/lib/previewer/admin-token").strip()
            cli = Cli(
                {"PREVIEWER_URL": f"http://127.0.0.1:{port}", "PREVIEWER_TOKEN": token}, folder
            )
            (checkout := Checkout(folder / "app", NOTES)).commit({"app.py": APP})
            url = cli.json("up", checkout.path, "--name", "shop", "--public")["url"]
            yield SimpleNamespace(host=host, port=port, config=config, url=url, cli=cli)
        finally:
            host.run("systemctl stop previewer previewer-node || true")
            host.run("[ ! -e /usr/local/bin/previewer ] || /usr/local/bin/previewer node --purge")


async def play_under_load(site, config, added, status):
    """Insist that no request fails and that each write arrives once, and return the output."""
    headers, output = {"Host": httpx.URL(site.url).host}, []
    async with httpx.AsyncClient(headers=headers, trust_env=False, timeout=60) as client:
        saved = f"http://127.0.0.1:{site.port}/saved"
        before = (await client.get(saved)).text.split()
        outcomes, posted = await under_load(
            site.port, site.url, lambda: output.append(play(site.host, config, added, status))
        )
        assert outcomes.keys() == {"read", "written"}, outcomes
        assert sorted((await client.get(saved)).text.split()) == sorted(before + posted)
    site.host.run("test ! -e /var/lib/previewer/probation")
    assert site.cli.json("show", "shop")["state"] == "running"
    return output[0]


async def test_no_request_fails_in_an_upgrade(site):
    await play_under_load(site, site.config, {"previewer/__init__.py": "# newer\n"}, 0)
    assert "# newer" in site.host.run(f"cat {PACKAGE}/__init__.py")


async def test_no_request_fails_when_a_release_that_cannot_start_is_taken_back(site):
    broken = {"previewer/server/upkeep/__init__.py": "raise RuntimeError('broken')\n"}
    assert "The last release runs again" in await play_under_load(site, site.config, broken, 2)
    site.host.run(f"! grep broken {PACKAGE}/server/upkeep/__init__.py")


async def test_no_request_fails_when_an_address_that_cannot_be_used_is_taken_back(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = site.config.replace(f":{site.port}", f":{taken.getsockname()[1]}")
        assert "The last release runs again" in await play_under_load(site, config, None, 2)
