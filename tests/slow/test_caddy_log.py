"""What a real Caddy logs, under the Caddyfile's options, while the server is down."""

import os
import subprocess

import httpx

from previewer.common.config.settings import Settings
from previewer.common.templating import templates_in
from tests.support.debian import free_port


def test_a_request_that_fails_is_logged_without_its_address_and_headers(tmp_path):
    settings, port = Settings(listen=f"127.0.0.1:{free_port()}"), free_port()
    whole = (
        templates_in("admin/templates")
        .get_template("Caddyfile.j2")
        .render(settings=settings, host="SITE", wildcards=[])
    )
    options = whole.partition("SITE {")[0].replace("{\n", "{\n\tadmin off\n", 1)
    site = f"http://:{port} {{\n\tbind 127.0.0.1\n\timport previewer\n}}\n"
    (tmp_path / "Caddyfile").write_text(options + site)
    folders = dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    with subprocess.Popen(
        ["caddy", "run"], cwd=tmp_path, env=os.environ | folders, stderr=subprocess.PIPE, text=True
    ) as caddy:
        try:
            assert any("serving initial configuration" in line for line in caddy.stderr)
            headers = {"X-Previewer-Token": "hush"}
            url = f"http://127.0.0.1:{port}/reset/hush?token=hush"
            assert httpx.get(url, headers=headers, trust_env=False).status_code == 502
        finally:
            caddy.terminate()
        logged = caddy.stderr.read()
    assert "connection refused" in logged and "hush" not in logged
