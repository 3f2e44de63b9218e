"""`previewer setup` and `doctor`, against a real Gitea."""

import pytest

from previewer.admin.demo.gitea import ACCOUNT
from previewer.admin.install import stage
from previewer.common.config.settings import load_settings
from previewer.server.forges.gitea import installation
from tests.support.cli import NOTES_TOML, Cli
from tests.support.gitea import FullGitea
from tests.support.world import ServerOnly, World

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with FullGitea(tmp_path_factory.mktemp("gitea")) as gitea:
        yield gitea


@pytest.fixture
def server(tmp_path):
    return ServerOnly(tmp_path, {})


@pytest.fixture
def setup(gitea, server, tmp_path):
    def setup(*options, password=gitea.password, token=None, status=0):
        cli = Cli({"PREVIEWER_GITEA_TOKEN": token} if token else {}, tmp_path)
        where = ("--config", server.config, "--url", server.url, "--preview-domain", "localhost")
        done = cli("setup", *where, *options, stdin=f"\n{password}\n", status=status)
        return done.stdout + done.stderr

    return setup


def test_setup_connects_gitea_and_can_be_run_again(gitea, server, setup, tmp_path):
    repo = gitea.create_repository("acme/notes", {"previewer.toml": NOTES_TOML})
    options = ("--forge", "gitea", "--gitea-url", f"{gitea.url}/", "--repo", "acme/*")
    assert "Give --gitea-url" in setup("--forge", "gitea", status=1)
    assert "refused the credentials" in setup(*options, password="wrong", status=1)
    assert "acme/* has its webhook" in setup(*options)
    first = load_settings(server.config).gitea
    assert "can tell who may write in 1 of 1" in setup()
    assert load_settings(server.config).gitea == first
    assert "one code host" in setup("--forge", "github", status=1)
    assert "belongs to the Gitea at" in setup("--gitea-url", "http://127.0.0.1:1", status=1)
    for name in ("token", "webhook-secret", "client-secret"):
        assert (tmp_path / name).stat().st_mode & 0o077 == 0
    assert gitea.password not in server.config.read_text()

    (hook,) = installation.hooks_at(gitea.api(), "/orgs/acme", server.url)
    with server:
        world = World(gitea, None, server, tmp_path)
        assert "notes-pr-1" in world.link(world.open({"a": "1"}, repo))
        gitea.api().write("PATCH", f"/orgs/acme/hooks/{hook.id}", object, {"events": ["push"]})
        said = world.cli("doctor", "--config", server.config, status=1).stdout
    assert f"signed in as {ACCOUNT}" in said and "lacks the events Create, Delete" in said


def test_with_a_narrow_token_setup_says_what_to_make_by_hand(gitea, server, setup):
    gitea.add_organisation("narrow")
    gitea.create_repository("narrow/shop", {"a": "1"})
    wanted = ("--repo", "narrow/shop", "--repo", "narrow/*", "--repo", "*")
    said = setup("--gitea-url", gitea.url, *wanted, token=gitea.token)
    assert "narrow/shop has its webhook" in said and "narrow/* got no webhook" in said
    assert f"redirect URI {server.url}/login/callback" in said and gitea.token not in said
    assert load_settings(server.config).gitea.token.get_secret_value() == gitea.token


def test_host_install_carries_its_secrets_as_files(tmp_path):
    hosted = 'url = "https://ci.example.com"\npreview_domain = "example.net"\n'
    table = '[gitea]\nurl = "https://git.test"\ntoken = "hush"\nrepositories = ["a/b"]\n'
    (config := tmp_path / "config.toml").write_text(hosted + table)
    stage(load_settings(config), config, tmp_path / "staged")
    staged = tmp_path / "staged/etc/config.toml"
    assert "hush" not in staged.read_text()
    assert load_settings(staged).gitea.token.get_secret_value() == "hush"


def test_a_new_url_moves_the_login_and_the_webhook(gitea, server, setup):
    gitea.add_organisation("moving")
    api, old = gitea.api(ACCOUNT), server.url
    setup("--gitea-url", gitea.url, "--org", "moving")
    (hook,) = installation.hooks_at(api, "/orgs/moving", old)
    api.write(
        "PATCH", f"/orgs/moving/hooks/{hook.id}", object, {"authorization_header": "Bearer x"}
    )
    assert "404" in setup("--repo", "moving/typo", status=1)
    server.url = "http://localhost:1"
    setup()
    table = load_settings(server.config).gitea
    found = installation.find_application(api, table.client_id)
    assert found.redirect_uris == [f"{server.url}/login/callback"]
    assert table.repositories == ("moving/*",)
    assert not list(installation.hooks_at(api, "/orgs/moving", old))
    (hook,) = installation.hooks_at(api, "/orgs/moving", server.url)
    assert hook.authorization_header == "Bearer x"


def test_setup_replaces_no_other_file_and_leaves_a_polling_server_polling(gitea, server, setup):
    gitea.create_repository("acme/polled", {"a": "1"})
    table = f'[gitea]\nurl = "{gitea.url}"\ntoken = "old"\nrepositories = ["acme/polled"]\n'
    server.config.write_text(server.config.read_text() + table)
    (other := server.config.with_name("token")).write_text("mine")
    assert "is in the way" in setup(status=1) and other.read_text() == "mine"
    other.unlink()
    assert "and polling" in setup() and load_settings(server.config).gitea.polls
