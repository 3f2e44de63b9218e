import pytest

from previewer.common.errors import Conflict
from previewer.server.store import Store
from previewer.server.store.vault import Vault
from tests.support.world import running_world


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    with running_world(folder, {"node.socket": str(folder / "none")}) as world:
        yield world


def stored(world, repo, key_file=None):
    state = world.server.state_dir
    store = Store(state / "previewer.db")
    try:
        secrets = store.secrets.all(origin=f"github-{repo.id}", current=True)
        return Vault(store, key_file or state / "secrets-key").values(secrets)
    finally:
        store.close()


def test_a_secret_is_encrypted_and_never_shown_again(world, tmp_path):
    repo = world.repository()
    world.cli("secret", "set", repo.full_name, "KEY", stdin="first-value\n")
    world.cli("secret", "set", repo.full_name.upper(), "KEY", stdin="second\nvalue\n")
    assert stored(world, repo) == {"KEY": "second\nvalue\n"}
    (listed,) = world.cli.json("secret", "ls", repo.full_name)
    assert set(listed) == {"name", "set_at", "hosts", "header", "isolated", "own", "uses"}
    files = [*world.server.state_dir.glob("previewer.db*"), world.server.log]
    assert not any(b"first-value" in file.read_bytes() for file in files)
    with pytest.raises(Conflict, match="secrets-key"):
        stored(world, repo, tmp_path / "secrets-key")
    world.cli("secret", "rm", repo.full_name, "KEY")
    assert stored(world, repo) == {}


def test_an_env_file_from_windows_is_read_as_written(world, tmp_path):
    repo, file = world.repository(), tmp_path / ".env"
    text = 'A=one \n# note\n\nexport B = "two\nlines"\nC=${A}#x\n'
    file.write_text(text, "utf-8-sig", newline="\r\n")
    world.cli("secret", "set", repo.full_name, "--env-file", file)
    assert stored(world, repo) == {"A": "one", "B": "two\nlines", "C": "${A}#x"}


def test_a_line_that_cannot_be_a_secret_is_named_and_the_rest_is_set(world):
    repo, text = world.repository(), "A=1\n\nPORT=3000\nmy.key=hush\nB=2\n"
    said = world.cli("secret", "set", repo.full_name, stdin=text).stderr
    assert "Line 3 is left out: PORT" in said and "Line 4" in said and "hush" not in said
    assert stored(world, repo) == {"A": "1", "B": "2"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("A=hush-hush\n\nB='hush-hush\n", "line 3"),
        ("A=hush-hush\nB=" + "x" * 17_000, "16 KiB"),
        ("".join(f"A{n}=hush-hush\n" for n in range(101)), "100 secrets"),
    ],
    ids=["quote", "large", "many"],
)
def test_a_bad_file_sets_nothing_and_repeats_no_value(world, text, reason):
    repo = world.repository()
    error = world.cli("secret", "set", repo.full_name, stdin=text, status=1).stderr
    assert reason in error and "hush" not in error
    assert stored(world, repo) == {}


@pytest.mark.parametrize(
    "asked",
    [
        {"hosts": ["*"]},
        {"hosts": ["*.com"]},
        {"hosts": ["https://a.test"]},
        {"hosts": ["a.test"], "header": "Host"},
        {"hosts": ["a.test"], "header": "X\r\nY"},
        {"hosts": ["a.test"], "secrets": {"KEY": "two lines\r\nX: y"}},
        {"header": "X-Key"},
        {"isolated": True},
    ],
)
async def test_a_secret_that_could_not_stay_outside_is_refused(site, asked):
    site.add_preview()
    body = {"secrets": {"KEY": "12345678"}} | asked
    status, _ = await site.ask(
        "PATCH", "/repositories/acme/shop/secrets", site.log_in()[1], json=body
    )
    assert (status, site.store.secrets.count()) == (400, 0)


async def test_a_new_value_stays_outside_as_the_old_one_did(site):
    preview, admin = site.add_preview(), site.log_in()[1]
    for asked in ({"hosts": ["a.test"]}, {}):
        body = {"secrets": {"KEY": "12345678"}} | asked
        await site.ask("PATCH", "/repositories/acme/shop/secrets", admin, json=body)
    (listed,) = (await site.ask("GET", "/previews/shop/secrets", admin))[1]
    assert listed["hosts"] == ["a.test"] and site.node.allowed[preview.id] == ("a.test",)
