import os
import pty
import re
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing

import pytest

from previewer.admin.demo.installation import PREVIEWER
from previewer.admin.domains import examine_forks
from previewer.admin.install import stage
from previewer.admin.wheel import requirements
from previewer.common.config.settings import Settings, load_settings
from previewer.common.errors import Invalid
from previewer.server.forges.github.app import PERMISSIONS
from tests.support.browser import chromium
from tests.support.cli import Cli
from tests.support.github import FullGitHub
from tests.support.world import ServerOnly

HOSTED = 'url = "https://ci.example.com"\npreview_domain = "example.net"\n'
# The command line, but `setup` looks for the webhook five times a second.
IMPATIENT = (
    "from previewer.admin.setup import github; github.POLL_SECONDS = 0.2\n"
    "from previewer.cli import main; main()"
)


def test_setup_makes_the_app_and_sees_a_webhook_and_doctor_watches_over_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.cli.PREVIEWER", (sys.executable, "-c", IMPATIENT))
    cli, server = Cli({}, tmp_path), ServerOnly(tmp_path, {})
    server.config.write_text(f"# Mine.\n{server.config.read_text()}")
    with FullGitHub(tmp_path / "github", app=True) as github:
        options = ["--url", server.url, "--preview-domain", "localhost", "--org", "acme"]
        setup = cli.start("setup", "--config", server.config, "--api-url", github.api_url, *options)
        with closing(setup.stdout), chromium() as new_page:
            (page := new_page()).goto(re.search(r"http\S+", setup.stdout.readline())[0])
            page.get_by_role("button").click()
            page.get_by_text("Go back to the terminal").wait_for()
            assert any("delivery failed" in line for line in setup.stdout)
            with server:
                assert "A webhook arrived" in setup.stdout.read() and setup.wait() == 0

                def doctor(status):
                    return cli("doctor", "--config", server.config, status=status).stdout

                assert "has every permission" in doctor(0)
                assert (
                    github.site.manifest["default_permissions"].pop("checks")
                    == PERMISSIONS["checks"]
                )
                github.webhook_secret = "changed"
                github.deliver(github.hook_log[0][0])
                assert re.search("(?s)lacks the permission checks: write.*same secret", doctor(1))
    assert server.config.read_text().startswith("# Mine.")
    assert load_settings(server.config).github.repositories == ("acme/*",)
    for secret in ("app.pem", "backup-password"):
        assert (tmp_path / secret).stat().st_mode & 0o077 == 0


def test_staging_is_repeatable_and_moves_secrets_into_files(tmp_path):
    github = 'github = { token = "{{ hush }}", webhook_secret = "hush", repositories = ["a/b"] }'
    (config := tmp_path / "config.toml").write_text(HOSTED + github)
    stage(load_settings(config), config, tmp_path / "one")
    again = tmp_path / "one/etc/config.toml"
    stage(load_settings(again), again, tmp_path / "two")
    subprocess.run(["diff", "-r", tmp_path / "one", tmp_path / "two"], check=True)
    assert "hush" not in again.read_text()
    assert load_settings(again).github.token.get_secret_value() == "{{ hush }}"
    assert tomllib.loads(again.read_text())["node"]["socket_group"] == "previewer"


def test_a_host_gets_the_tested_libraries_whichever_are_installed_here(tmp_path):
    (config := tmp_path / "config.toml").write_text(HOSTED)
    stage(load_settings(config), config, tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("release/*.whl"))) as wheel:
        tested = wheel.read("previewer/constraints.txt")
    pinned = set(re.findall(r"(?m)^(\S+)==", tested.decode().lower().replace("_", "-")))
    assert {re.match(r"[\w.-]+", each)[0].lower() for each in requirements()} <= pinned
    assert (tmp_path / "release/constraints.txt").read_bytes() == tested


def test_staging_carries_the_password_of_backups_and_refuses_an_empty_one(tmp_path):
    (config := tmp_path / "config.toml").write_text(HOSTED + 'backup.password_file = "mine"')
    (tmp_path / "mine").write_text("hush\n")
    stage(load_settings(config), config, tmp_path / "one")
    staged = load_settings(tmp_path / "one/etc/config.toml").backup.password_file
    assert (staged.parent, staged.read_text()) == (tmp_path / "one/etc", "hush\n")
    (tmp_path / "mine").write_text("\n")
    with pytest.raises(Invalid, match="is empty"):
        stage(load_settings(config), config, tmp_path / "two")


def run_setup(config, *options, typed=None):
    """It ends at the file's token, once it has settled the addresses. Returns what it said."""
    config.write_text(HOSTED + 'github = { token = "t", repositories = ["a/b"] }')
    keyboard, terminal = pty.openpty()
    os.write(keyboard, (typed or "").encode())
    stdin = subprocess.DEVNULL if typed is None else terminal
    line = [*PREVIEWER, "setup", "--config", config, *options]
    said = subprocess.run(line, stdin=stdin, capture_output=True, text=True, timeout=120).stderr
    os.close(keyboard)
    os.close(terminal)
    return said


@pytest.mark.parametrize(
    ("options", "typed", "written", "words"),
    [
        ((), None, None, "Forks get no preview"),
        (("--isolated-domain", "forks.example.net"), None, None, "both under example.net"),
        (("--isolated-domain", "Example.NET"), None, "example.net", "has a token"),
        ((), "\n", None, "Forks get no preview"),
        ((), "*.x\nforks.example.com\n example.org \n", "example.org", "both under example.com"),
    ],
    ids=["no terminal", "a subdomain", "the same", "no answer", "third answer"],
)
def test_setup_asks_for_the_domain_of_forks(tmp_path, options, typed, written, words):
    assert words in run_setup(config := tmp_path / "config.toml", *options, typed=typed)
    assert load_settings(config).isolated_domain == written


@pytest.mark.parametrize(
    ("isolated", "has_github", "status"),
    [
        (None, False, "ok"),
        (None, True, "warn"),
        ("forks.example.net", False, "fail"),
        ("example.net", True, "ok"),
        ("example.org", True, "ok"),
    ],
)
def test_doctor_fails_only_a_domain_that_protects_nothing(isolated, has_github, status):
    github = {"token": "t", "repositories": ["a/b"]} if has_github else None
    settings = Settings(preview_domain="example.net", isolated_domain=isolated, github=github)
    assert examine_forks(settings).status == status


@pytest.mark.parametrize("names", [["*.example.net"], ["*.example.net", "*.example.org"]])
def test_a_wildcard_of_the_operators_serves_the_domains_that_it_covers(tmp_path, names):
    alternatives = ",".join(f"DNS:{each}" for each in names)
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout key -out crt -addext"
    subprocess.run([*request.split(), f"subjectAltName={alternatives}"], cwd=tmp_path, check=True)
    tls = 'tls = { certificate_file = "crt", key_file = "key" }'
    config = tmp_path / "config.toml"
    config.write_text(f'{HOSTED}isolated_domain = "example.org"\n{tls}')
    stage(load_settings(config), config, tmp_path / "stage")
    assert re.findall(r"(?m)^(\*\S+) \{", (tmp_path / "stage/Caddyfile").read_text()) == names


def test_a_host_needs_public_names(tmp_path):
    (config := tmp_path / "config.toml").touch()
    with pytest.raises(Invalid, match="https"):
        stage(load_settings(config), config, tmp_path / "stage")
