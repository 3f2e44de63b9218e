"""Upgrades of real machines. Disks are too large to record, so each release makes its own."""

import shutil
from types import SimpleNamespace

import pytest

from tests.support import actions
from tests.support.cli import NOTES, NOTES_TOML, Cli
from tests.support.packaging import ROOT
from tests.support.release import RELEASES, SECRET, populate, unpack
from tests.support.world import World, installation_for, running_world

CASES = [
    (each, runtime) for each in sorted(RELEASES.iterdir()) for runtime in ("microvm", "gvisor")
]


def make_others(world, repo):
    """With `populate`'s sleeping one, a preview of every kind."""
    running = world.open({"version.txt": "old"}, repo, "running")
    world.write(world.deployed(running)["url"], "kept")
    failed = world.open({"migrate.sh": "echo evidence >/app/left; exit 1"}, branch="failed")
    world.deployed(failed, "failed")
    private = world.open({"previewer.toml": f'{NOTES_TOML}[preview]\naccess = "collaborators"'})
    share = world.cli.json("share", world.deployed(private)["name"])
    fork = repo.open_fork_pull_request({"version.txt": "fork"})
    world.comment(fork, fork.head_sha)
    fork.say(f"/preview deploy {fork.head_sha}")
    world.write(world.deployed(fork)["url"], "strange")
    return {"running": running, "failed": failed, "private": private, "share": share, "fork": fork}


def make_expired(world):
    pull = world.open({"version.txt": "old"})
    preview = world.deployed(pull)
    world.write(preview["url"], "saved")
    world.cli("checkpoint", "save", preview["name"], "saved")
    pull.push({"previewer.toml": f'{NOTES_TOML}[preview]\nexpire_after = "3s"'})
    world.until(pull, state="expired")
    return pull


def make_token(world, release):
    if release.name == "0.1":
        return None
    return world.cli.json("token", "create", "reader", "--scope", "read")["token"]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].name}-{case[1]}")
def upgraded(request, tmp_path_factory):
    (release, runtime), folder = request.param, tmp_path_factory.mktemp("upgrade")
    unpack(release, old := folder / "old")
    settings = {"node.runtime": runtime, "node.allow_emulated_forks": True}
    settings["github.pause_between_writes"] = None
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(old)  # `python -m` looks here first
        with running_world(folder, settings) as world:
            asleep = populate(world)
            (repo,) = world.github.repos
            made = make_others(world, repo)
            made |= {"expired": make_expired(world), "token": make_token(world, release)}
            started = {
                name: world.get(world.preview(made[name])["url"])["started"]
                for name in ("running", "fork")
            }
            world.cli("backup", folder / "backup", "--config", world.server.config)
            before = {each["name"]: each["state"] for each in world.cli.json("ls")}
            world.server.stop()
            patch.chdir(ROOT)
            world.server.start()
            made |= {"asleep": asleep, "repo": repo, "started": started, "before": before}
            yield SimpleNamespace(world=world, folder=folder, old=old, settings=settings, **made)


def assert_whole(world, name):
    """`populate`'s preview. Its app counts writes in memory."""
    url = world.preview(name)["url"]
    assert (world.get(url)["counter"], world.notes(url)) == (2, ["seeded", "saved", "later"])
    world.cli("checkpoint", "restore", name, "saved", "--yes")
    assert world.get(url)["counter"] == 1
    world.cli("redeploy", name)
    assert world.notes(url) == ["seeded", "saved"]
    assert world.cli.shell(name, "echo $GREETING") == f"{SECRET['GREETING']}\n"


def test_every_preview_is_as_it_was_and_none_is_an_orphan(upgraded):
    cli = upgraded.world.cli
    assert set(upgraded.before.values()) == {"running", "asleep", "failed", "expired"}
    assert {each["name"]: each["state"] for each in cli.json("ls")} == upgraded.before
    assert cli.json("orphans") == []


def test_a_sleeping_one_has_its_memory_checkpoints_and_secrets(upgraded):
    assert_whole(upgraded.world, upgraded.asleep["name"])


def test_a_running_one_carries_on_and_takes_a_push(upgraded):
    world, pull = upgraded.world, upgraded.running
    url = world.preview(pull)["url"]
    assert world.get(url)["started"] == upgraded.started["running"]
    pull.push({"version.txt": "new"})
    world.deployed(pull)
    assert (world.get(url)["version"], world.notes(url)) == ("new", ["seeded", "kept"])
    assert len(pull.comments) == 1


def test_its_data_outlasts_a_close(upgraded):
    world, pull = upgraded.world, upgraded.running
    pull.close()
    world.until(pull, data_in="closed")
    pull.reopen()
    assert world.notes(world.until(pull, state="running")["url"]) == ["seeded", "kept"]


def test_a_forks_stays_isolated_and_sleeps_and_wakes(upgraded):
    world = upgraded.world
    preview = world.preview(upgraded.fork)
    world.cli("sleep", preview["name"])
    page = world.get(preview["url"])
    assert preview["isolated"] and "GREETING" not in page["env"]
    assert page["started"] == upgraded.started["fork"]
    assert world.notes(preview["url"]) == ["seeded", "strange"]


def test_a_failed_one_can_be_examined_and_mended(upgraded):
    world, pull = upgraded.world, upgraded.failed
    assert world.cli.shell(world.preview(pull)["name"], "cat left") == "evidence\n"
    pull.push({"migrate.sh": (NOTES / "migrate.sh").read_text()})
    assert world.notes(world.deployed(pull)["url"]) == ["seeded"]


def test_an_expired_one_comes_back_with_its_saved_checkpoint(upgraded):
    world, pull = upgraded.world, upgraded.expired
    preview = world.preview(pull)
    assert world.server.request("GET", preview["url"]).status_code == 410
    world.cli("keep", preview["name"])
    world.cli("checkpoint", "restore", preview["name"], "saved", "--yes")
    assert world.notes(preview["url"]) == ["seeded", "saved"]


def test_a_limited_token_keeps_its_rights_and_its_limits(upgraded):
    if upgraded.token is None:
        pytest.skip("0.1 had no limited tokens.")
    server, headers = upgraded.world.server, {"Authorization": f"Bearer {upgraded.token}"}
    preview = f"{server.url}/api/v1/previews/{upgraded.asleep['name']}"
    assert server.request("GET", preview, headers).status_code == 200
    assert server.request("DELETE", preview, headers).status_code == 403


def test_a_share_link_still_opens_its_private_preview(upgraded):
    request, url = upgraded.world.server.request, upgraded.world.preview(upgraded.private)["url"]
    assert request("GET", url).status_code == 401
    assert request("GET", url, {"X-Previewer-Token": upgraded.share["token"]}).status_code == 200


def test_a_new_preview_starts_from_its_base(upgraded):
    world = upgraded.world
    preview = world.deployed(world.open({"version.txt": "warm"}, upgraded.repo, "warm"))
    assert preview["deploy"]["base"] and world.notes(preview["url"]) == ["seeded"]


def test_its_backup_recovers(upgraded, tmp_path):
    world = upgraded.world
    server = installation_for(world.github, world.actions, tmp_path, upgraded.settings)
    # A backup in a folder needs its password from 0.3 on.
    if (password := world.server.config.with_name("backup-password")).exists():
        shutil.copy(password, server.config.parent)
    try:
        Cli({}, tmp_path)("recover", upgraded.folder / "backup", "--config", server.config)
    except BaseException:
        server.purge()
        raise
    with server:
        new = World(world.github, world.actions, server, tmp_path)
        assert_whole(new, upgraded.asleep["name"])
        # It was awake during the backup, and has had no push since.
        assert new.get(new.preview(upgraded.fork)["url"])["started"] == upgraded.started["fork"]


def test_its_action_and_its_examples_work(upgraded, monkeypatch):
    world = upgraded.world
    monkeypatch.setattr(actions, "ACTION", upgraded.old / ".github/actions/preview")
    job = world.actions.run(world.server, upgraded.running, "pull_request")
    assert (job.status, job.url) == (0, world.preview(upgraded.running)["url"]), job.log
    examples = list(upgraded.old.glob("examples/*/previewer.toml"))
    assert examples
    for each in examples:
        world.cli("check", each)
