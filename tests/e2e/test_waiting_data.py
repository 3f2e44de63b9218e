"""A visitor's row outlives a close, an expiry and edits of a migration, until its stated time."""

from datetime import datetime

from tests.e2e.test_checkpoints import DATA, POSTGRES, SECOND, checkpoints, preview_with_data
from tests.support.cli import NOTES, NOTES_TOML, Checkout
from tests.support.visitor import visitor

EXPIRING = {"previewer.toml": f'{POSTGRES}[preview]\nexpire_after = "1s"\n'}
# For the file system's own records.
SLACK_MIB = 4


def stored(host):
    return {each.id for each in (*host.node.machines(), *host.node.snapshots())}


def waits_in(world, host, pull, checkpoint):
    preview = world.until(pull, state="expired", data_in=checkpoint)
    world.wait_for("the machine to go", lambda: not host.lasting_machines(), 60)
    assert not host.running()
    answer = world.server.request("GET", preview["url"], {"Accept": "text/html"})
    assert answer.status_code == 410 and f"until {preview['data_until'][:10]}" in answer.text
    world.comment(pull, f"data waits until {preview['data_until'][:10]}", "/preview destroy")
    return preview


def test_a_row_survives_a_close_and_an_expiry(world, host):
    pull, name, url = preview_with_data(world, POSTGRES)
    cli = world.cli
    cli("checkpoint", "save", name, "mine")
    link = cli.json("checkpoint", "link", name, "mine")["url"]
    world.write(url, "last")
    rows = [*DATA, "last"]

    pull.close()
    closed = waits_in(world, host, pull, "closed")
    since, until = (datetime.fromisoformat(closed[key]) for key in ("closed_at", "data_until"))
    assert (until - since).days == 14 and not host.processes()
    assert cli.json("ls") == [] and name in cli("ls", "--closed").stdout
    assert "Data waits until" in cli("show", name).stdout
    listed = cli.json("checkpoint", "ls", name)
    assert [(each["name"], bool(each["memory_lost"])) for each in listed] == [
        ("mine", False),
        ("closed", True),
    ]
    assert all(closed["data_until"][:10] in each["kept"] for each in listed)
    assert "closed" in cli("wake", name, status=1).stderr
    with visitor(world) as client:
        assert client.get(f"{link}&next=/notes").json() == DATA
    assert world.notes(cli.json("clone", name, "copy")["url"]) == rows
    cli("rm", "copy", "--yes")

    pull.reopen()
    reopened = world.until(pull, state="running")
    assert (reopened["url"], reopened["data_until"], world.notes(url)) == (url, None, rows)
    assert world.server.api("/previews?closed=true").json() == []

    world.write(url, "reopened")
    pull.push(EXPIRING)
    waits_in(world, host, pull, "expired")
    # Or it would expire again before it is read.
    world.server.api(f"/previews/{name}", "PATCH", {"kept": True}).raise_for_status()
    assert cli.json("wake", name)["state"] == "running"
    assert world.notes(url) == [*rows, "reopened"]
    assert len(pull.comments) == 1


def test_an_upload_and_its_clone_come_back_from_expiry_with_their_rows(world, host, tmp_path):
    cli, checkout = world.cli, Checkout(tmp_path / "notes", NOTES)

    def keep(name, kept):
        world.server.api(f"/previews/{name}", "PATCH", {"kept": kept}).raise_for_status()

    def all_wait():
        return all(each["state"] == "expired" and each["data_until"] for each in cli.json("ls"))

    checkout.commit({"previewer.toml": NOTES_TOML})
    world.write(cli.json("up", checkout.path)["url"], "written")
    keep("notes", True)
    checkout.commit({"previewer.toml": f'{NOTES_TOML}\n[preview]\nexpire_after = "5s"\n'})
    cli("up", checkout.path)
    cli("clone", "notes", "copy")
    keep("notes", False)
    world.wait_for("both to expire", all_wait, 120)
    world.wait_for("their machines to go", lambda: not host.lasting_machines(), 60)

    for name in ("notes", "copy"):
        keep(name, True)
        assert world.notes(cli.json("wake", name)["url"]) == ["seeded", "written"]
        cli("rm", name, "--yes")


def test_edits_of_a_migration_and_commands_do_to_a_row_what_was_forecast(world, host):
    before = host.footprint()
    pull, name, url = preview_with_data(world, POSTGRES)
    cli = world.cli

    def edit(number, files=None):
        return pull.push({SECOND: f"INSERT INTO notes VALUES ('try {number}');"} | (files or {}))

    def forecast(*command):
        state = world.notes(url), checkpoints(world, name)
        foreseen = cli.json(*command, "--dry-run")
        assert (world.notes(url), checkpoints(world, name)) == state
        assert foreseen.pop("message") and foreseen["saved"] not in state[1]
        return foreseen

    added = f"before-{edit(0)[:7]}"
    world.deployed(pull)
    world.write(url, "precious")
    displaced = f"before-{edit(1)[:7]}"
    assert world.deployed(pull)["deploy"]["fate"]["saved"] == displaced
    assert world.notes(url) == [*DATA, "try 1"]

    # The edit's own deploy fails, so it is a redeploy that rewinds.
    needy = POSTGRES.replace("[steps]", "[steps]\nneedy = 'printenv KEY'")
    edit(2, {"previewer.toml": needy})
    world.deployed(pull, "failed")
    cli("secret", "set", pull.repo.full_name, "KEY", stdin="long enough")
    for data, source in (("rewound", added), ("kept", None)):
        foreseen = forecast("redeploy", name)
        assert (foreseen["data"], foreseen["source"]) == (data, source)
        assert cli.json("redeploy", name)["deploy"]["fate"] == foreseen
        assert world.notes(url) == [*DATA, "try 2"]

    foreseen = forecast("checkpoint", "restore", name, displaced)
    assert (foreseen["data"], foreseen["source"]) == ("replaced", displaced)
    said = cli("checkpoint", "restore", name, displaced, "--yes").stderr
    assert f"To undo this, restore {foreseen['saved']}." in said
    assert world.notes(url) == [*DATA, "try 0", "precious"]

    foreseen = forecast("reset", name)
    assert (foreseen["data"], foreseen["source"]) == ("replaced", None)
    assert cli.json("reset", name, "--yes")["deploy"]["fate"] == foreseen
    assert world.notes(url) == ["try 2", "seeded"]
    cli("checkpoint", "restore", name, foreseen["saved"], "--yes")
    assert world.notes(url) == [*DATA, "try 0", "precious"]

    foreseen = forecast("rm", name)
    assert (foreseen["data"], foreseen["checkpoints"]) == ("deleted", len(checkpoints(world, name)))
    assert cli.json("rm", name, "--yes")["data"] == "deleted"
    world.wait_for("nothing to be left", lambda: host.footprint() == before, 60)


def test_when_the_wait_ends_the_pool_is_as_it_was_even_if_the_server_was_down(world, host):
    _, bystander, url = preview_with_data(world)
    world.cli("sleep", bystander)
    before, size = stored(host), host.pool_mib()

    def await_the_earlier_pool():
        world.wait_for("the purge", lambda: stored(host) == before, 60)
        world.wait_for("its space", lambda: host.pool_mib() <= size + SLACK_MIB, 60)
        print(f"pool MiB: {size} before, and {host.pool_mib()} after")
        assert not world.preview(closed) and world.server.request("GET", gone).status_code == 410

    closed, name, gone = preview_with_data(world, POSTGRES)
    idle = world.open(EXPIRING)
    world.cli("checkpoint", "save", name, "mine")
    closed.close()
    world.until(closed, data_in="closed")
    world.until(idle, data_in="expired")
    world.wait_for("their machines to go", lambda: len(host.node.machines()) == 1, 60)
    print(f"pool MiB: {host.pool_mib()} while the data waits")
    assert host.pool_mib() > size + SLACK_MIB

    with world.reconfigured({"limits.keep_closed": "3s"}, outage=3):
        await_the_earlier_pool()
        world.comment(closed, "No data is left")
        world.comment(idle, "no data waiting")

        closed.reopen()
        assert world.notes(world.until(closed, state="running")["url"]) == ["seeded"]
        closed.close()
        await_the_earlier_pool()
    assert world.notes(url) == DATA
