from shutil import copy, disk_usage

from previewer.node.storage.pool import Pool
from previewer.server.machines.installation import find_installation_id
from tests.support.backups import tags_in
from tests.support.cli import Cli
from tests.support.pools import KINDS, items
from tests.support.world import World, installation_for


def test_a_backup_of_a_running_server_recovers_on_an_empty_host(world, host, tmp_path):
    pull = world.open({"version.txt": "one"})
    world.cli("secret", "set", pull.repo.full_name, "KEY", stdin="carried")
    preview = world.deployed(pull)
    name, url = preview["name"], preview["url"]
    world.cli("checkpoint", "save", name, "early")
    backup = tmp_path / "backup"
    verified = world.cli("backup", backup, "--verify", "--config", world.server.config)
    assert f"{name} wakes and answers 200" in verified.stdout
    admin = {"Authorization": f"Bearer {world.server.environment['PREVIEWER_TOKEN']}"}
    metrics = world.server.request("GET", f"{world.server.url}/metrics", admin).text
    assert "previewer_backup_age_seconds" in metrics
    world.write(url, "late")
    with host.pool_nearly_full():
        done = world.cli("backup", backup, "--config", world.server.config)
    assert "holds 1 preview," in done.stdout
    assert "Storing the image" not in done.stderr
    password = world.server.config.with_name("backup-password")
    assert set(tags_in(backup, password)) == {"image", "manifest-1", "manifest-2", "node", "state"}
    doctor = ("doctor", "--config", world.server.config)
    assert "fail  backup password" in world.cli(*doctor, status=1).stdout
    world.cli("backups", "confirm", "--config", world.server.config, stdin=password.read_text())
    assert "ok    backup password" in world.cli(*doctor).stdout
    world.write(url, "later")
    assert (
        "Another server"
        in world.cli("recover", backup, "--config", world.server.config, status=1).stderr
    )

    server = installation_for(world.github, world.actions, tmp_path, {})
    copy(password, server.config.parent)
    (server.state_dir / "node").mkdir(parents=True)
    (server.state_dir / "node/installation-id").write_text("an-earlier-installation")
    try:
        Cli({}, tmp_path)("recover", backup, "--config", server.config)
        original, recovered = (Pool(each.state_dir / "node") for each in (world.server, server))
        assert {item.split("/")[0] for item in items(recovered)} == set(KINDS)
        assert disk_usage(recovered.root).used <= disk_usage(original.root).used
    except BaseException:
        server.purge()
        raise
    with server:
        other = World(world.github, world.actions, server, tmp_path)
        assert server.environment["PREVIEWER_TOKEN"] == world.server.environment["PREVIEWER_TOKEN"]
        assert len({find_installation_id(each.state_dir) for each in (server, world.server)}) == 1
        url = other.preview(name)["url"]
        assert (other.get(url)["counter"], other.notes(url)) == (1, ["seeded", "late"])
        other.cli("checkpoint", "restore", name, "early", "--yes")
        other.cli("redeploy", name)
        assert (other.get(url)["env"]["KEY"], other.notes(url)) == ("carried", ["seeded"])
