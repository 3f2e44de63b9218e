import traceback
from datetime import timedelta
from ipaddress import IPv4Network
from pathlib import Path

import pytest

from previewer.common.config import settings as module
from previewer.common.config.addresses import PrivateRange
from previewer.common.config.github import GitHubSettings
from previewer.common.config.settings import Settings, load_settings, with_repositories
from previewer.common.errors import Invalid
from previewer.common.protocol import GIB

GITHUB = '[github]\nrepositories = ["Acme/*", "other/shop"]\n'
SECRETS = 'token = "t0ken"\nwebhook_secret = "s3cret"\n'


@pytest.fixture(autouse=True)
def no_settings_of_this_host(monkeypatch, tmp_path):
    monkeypatch.setattr(module, "DEFAULT_FILE", tmp_path / "default.toml")
    for name in ("CONFIG", "GITHUB_TOKEN", "GITHUB_WEBHOOK_SECRET"):
        monkeypatch.delenv(f"PREVIEWER_{name}", raising=False)


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.toml").write_text(text)
        return load_settings(tmp_path / "config.toml")

    return load


def test_without_a_file_every_key_has_a_default():
    settings = load_settings(None)
    assert (settings.url, settings.github) == ("http://localhost:8080", None)
    assert settings.admin_token_file == Path("/var/lib/previewer/admin-token")
    assert settings.node_socket == Path("/var/lib/previewer/node.sock")


def test_the_argument_beats_the_variable_which_beats_the_default_file(tmp_path, monkeypatch):
    for name in ("default", "variable", "argument"):
        (tmp_path / f"{name}.toml").write_text(f'preview_domain = "{name}.test"')
    assert load_settings(None).preview_domain == "default.test"
    monkeypatch.setenv("PREVIEWER_CONFIG", str(tmp_path / "variable.toml"))
    assert load_settings(None).preview_domain == "variable.test"
    assert load_settings(tmp_path / "argument.toml").preview_domain == "argument.test"


def test_a_named_file_must_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("PREVIEWER_CONFIG", str(tmp_path / "absent.toml"))
    with pytest.raises(Invalid, match=r"absent\.toml: No such file"):
        load_settings(None)


def test_relative_paths_start_at_the_file(load, tmp_path):
    settings = load('state_dir = "state"\ncache_dir = "/cache"\nnode.socket = "n.sock"')
    assert (settings.state_dir, settings.cache_dir) == (tmp_path / "state", Path("/cache"))
    assert settings.node.socket == tmp_path / "n.sock"


def test_settings_made_in_code_take_the_same_values_as_the_file():
    settings = Settings(
        listen="[::1]:9000",
        sweep_interval="90s",
        limits={"memory": "2GiB"},
        egress={"allow_private": ["192.0.2.10", "192.0.2.0/24:5432"]},
    )
    assert (settings.listen_host, settings.listen_port) == ("::1", 9000)
    assert (settings.sweep_interval, settings.limits.memory) == (timedelta(seconds=90), 2 * GIB)
    assert settings.egress.allow_private == (
        PrivateRange(network=IPv4Network("192.0.2.10/32"), ports=frozenset({80, 443})),
        PrivateRange(network=IPv4Network("192.0.2.0/24"), ports=frozenset({5432})),
    )


@pytest.mark.parametrize(
    ("values", "url", "preview"),
    [
        ({"listen": "0.0.0.0:9000"}, "http://localhost:9000", "http://a.localhost:9000"),
        ({"listen": "0.0.0.0:80"}, "http://localhost", "http://a.localhost"),
        (
            {"url": "HTTPS://P.test:443/", "preview_domain": "X.test"},
            "https://p.test",
            "https://a.x.test",
        ),
        ({"url": "http://p.test:443"}, "http://p.test:443", "http://a.localhost:443"),
    ],
)
def test_previews_follow_the_scheme_and_port_of_the_url(values, url, preview):
    settings = Settings(**values)
    assert (settings.url, settings.preview_url("a", False)) == (url, preview)


def test_a_socket_path_that_cannot_be_bound_is_refused():
    with pytest.raises(Invalid, match="shorter state_dir"):
        _ = Settings(state_dir="/" + "é" * 50).node_socket


def test_repositories_match_in_any_letter_case(load):
    github = load(GITHUB + SECRETS).github
    names = ["acme/a", "OTHER/Shop", "acme-evil/a", "other/shop2"]
    assert [name for name in names if github.allows(name)] == names[:2]


def test_secrets_come_from_files_before_the_environment(load, tmp_path, monkeypatch):
    monkeypatch.setenv("PREVIEWER_GITHUB_TOKEN", "from-variable\n")
    monkeypatch.setenv("PREVIEWER_GITHUB_WEBHOOK_SECRET", " spaces count \n")
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom-file\r\n")
    assert load(GITHUB).github.token.get_secret_value() == "from-variable"
    github = load(GITHUB + 'token_file = "token"').github
    assert github.token.get_secret_value() == "from-file"
    assert github.webhook_secret.get_secret_value() == " spaces count "
    assert "from-file" not in repr(github)


def test_an_app_takes_no_token_from_the_environment(load, tmp_path, monkeypatch):
    monkeypatch.setenv("PREVIEWER_GITHUB_TOKEN", "stray")
    github = load(GITHUB + 'app_id = 7\nprivate_key_file = "k"\nwebhook_secret = "s"').github
    assert (github.token, github.app_id, github.private_key_file) == (None, 7, tmp_path / "k")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('listen = "8080"', "config.toml: listen: must be a host and a port"),
        ('listen = "localhost:99999"', "listen: must have a port"),
        ('url = "p.test"', "url: must be a URL"),
        ('url = "https://me:s3cret@p.test"', "url: must be a URL"),
        ('url = "https://p.test/previewer"', "url: must have no path"),
        ('preview_domain = "*.p.test"', "preview_domain: must be a domain"),
        ('preview_domain = "192.0.2.1"', "preview_domain: must be a domain"),
        ('state_dir = ""', "state_dir: must be a path"),
        ('node.runtime = "KVM"', "node.runtime: must be 'auto', "),
        ("node.allow_emulated_forks = 1", "true or false"),
        ('isolated_domain = "*.p.test"', "isolated_domain: must be a domain"),
        ('egress.allow_private = ["192.0.2.10/24"]', "allow_private (entry 1): must be an IPv4"),
        ('egress.allow_private = ["192.0.2.10:"]', "allow_private (entry 1): must have a port"),
        ("limits.builds = 0", "limits.builds: must be at least 1"),
        ('[limits]\nsweep_interval = "1m"', "it belongs above the first table"),
        ("[github]\n" + SECRETS, "github.repositories: is required"),
        ("[github]\nrepositories = []\n" + SECRETS, "github.repositories: must not be empty"),
        ('[github]\nrepositories = ["acme"]\n' + SECRETS, "must be an owner and a name"),
        (GITHUB + 'app_id = 7\nprivate_key_file = "k"', "github.webhook_secret: is required"),
        ('[github]\ntoken = "t0ken"\nrepositories = ["acme/*"]', "each by its full name"),
        ('[tls]\ndns = "cloudflare"', "needs both dns and dns_credentials_file"),
        ('[backup]\nschedule = "daily\\nExecStart=x"', "calendar event"),
        (GITHUB + 'token = "t0ken"\nwebhook_secret = ""', "webhook_secret: must be one line"),
        (GITHUB + 'token = "t0ken"\nwebhook_secret = 1', "webhook_secret: must be text, in quotes"),
        (GITHUB + 'token = "t0ken\\nx"\nwebhook_secret = "s"', "token: must be one line"),
        (GITHUB + 'webhook_secret = "s3cret"', "github: needs token"),
        (GITHUB + SECRETS + "app_id = 1", "needs both app_id and private_key_file"),
        (GITHUB + SECRETS + 'app_id = 1\nprivate_key_file = "k"', "both a token and an App"),
        (GITHUB + SECRETS + 'token_file = "f"', "github.token: is also given as token_file"),
        (GITHUB + 'token_file = "t0ken"\nwebhook_secret = "s"', "its file cannot be read"),
        (GITHUB + 'tokn = "t0ken"', 'github.tokn: is not a known key; the nearest is "token"'),
        (GITHUB + "token = t0ken", "line 3"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_repeated(load, text, expected):
    with pytest.raises(Invalid) as caught:
        load(text)
    assert expected in caught.value.message
    logged = "".join(traceback.format_exception(caught.value))
    assert "t0ken" not in logged
    assert "s3cret" not in logged


@pytest.mark.parametrize(
    ("api", "issuer"),
    [
        ("https://api.github.com", "https://token.actions.githubusercontent.com"),
        ("https://api.acme.ghe.com", "https://token.actions.acme.ghe.com"),
        ("https://git.acme.example/api/v3", "https://git.acme.example/_services/token"),
    ],
)
def test_the_issuer_of_jobs_tokens_follows_from_the_kind_of_github(api, issuer):
    assert GitHubSettings(api_url=api, token="t", repositories=["a/b"]).issuer == issuer


def test_a_token_that_sudo_has_dropped_is_named_with_the_option_that_keeps_it(monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ann")
    monkeypatch.delenv("PREVIEWER_GITHUB_TOKEN", raising=False)
    with pytest.raises(Invalid, match="--preserve-env=PREVIEWER_GITHUB_TOKEN"):
        with_repositories(Settings(), ["acme/shop"])
    monkeypatch.setenv("PREVIEWER_GITHUB_TOKEN", "token")
    assert with_repositories(Settings(), ["acme/shop"]).github.polls
