"""A migration never costs a preview its data, with PostgreSQL or with SQLite."""

import time

import pytest

from tests.support.cli import NOTES_TOML

POSTGRES = NOTES_TOML.replace("[machine]", '[machine]\nservices = ["postgres"]')
SECOND = "migrations/002_change.sql"
DATA = ["seeded", "kept"]
TRANSFER = (
    "BEGIN; UPDATE accounts SET balance = balance - 1 WHERE id = 1; INSERT INTO moves VALUES (1); "
    "UPDATE accounts SET balance = balance + 1 WHERE id = 2; COMMIT;"
)
AUDIT = (
    "SELECT (SELECT sum(balance) FROM accounts), "
    "(SELECT balance FROM accounts WHERE id = 2) - count(*), count(*) FROM moves"
)

both_databases = pytest.mark.parametrize("toml", [NOTES_TOML, POSTGRES], ids=["sqlite", "postgres"])


def preview_with_data(world, toml=NOTES_TOML):
    pull = world.open({"previewer.toml": toml, "version.txt": "two"})
    preview = world.deployed(pull)
    world.write(preview["url"], "kept")
    return pull, preview["name"], preview["url"]


def checkpoints(world, name):
    listed = world.server.api(f"/previews/{name}/checkpoints").json()
    return {each["name"]: each["reason"] for each in listed}


@both_databases
def test_migrations_that_fail_destroy_or_are_edited_cost_no_data(world, toml):
    pull, name, url = preview_with_data(world, toml)
    good = pull.head_sha

    pull.push({SECOND: "DELETE FROM notes;\nSELECT no_such_column FROM notes;"})
    assert world.deployed(pull, "failed")["sha"] == good
    assert world.notes(url) == DATA
    world.comment(pull, "no_such_column", "/preview reset")

    destructive = pull.push({SECOND: "-- Start afresh\nDELETE FROM notes;"})
    before = f"before-{destructive[:7]}"
    risks = world.deployed(pull)["deploy"]["risks"]
    assert [(risk["path"], risk["line"]) for risk in risks] == [(SECOND, 2)]
    assert world.notes(url) == []
    world.comment(pull, f"/preview restore {before}", "002_change.sql")

    pull.say(f"/preview restore {before}")
    world.until(pull, restored=before, sha=good, state="running")
    assert world.notes(url) == DATA
    undo = "To get it back, comment `/preview restore before-restore`"
    world.wait_for("the reply", lambda: undo in "".join(pull.replies), 60)

    pull.push({SECOND: "INSERT INTO notes VALUES ('first try');"})
    world.deployed(pull)
    world.write(url, "displaced")
    edited = pull.push({SECOND: "INSERT INTO notes VALUES ('second try');"})
    assert world.deployed(pull)["deploy"]["rewind"]["paths"] == [SECOND]
    assert world.notes(url) == [*DATA, "second try"]
    world.comment(pull, f"/preview restore before-{edited[:7]}")

    world.cli("checkpoint", "restore", name, f"before-{edited[:7]}", "--yes")
    assert world.notes(url) == [*DATA, "first try", "displaced"]


@both_databases
def test_a_checkpoint_under_write_load_restores_to_a_consistent_database(world, host, toml):
    _, name, url = preview_with_data(world, toml)
    world.cli.shell(
        name,
        "bash sql.sh 'CREATE TABLE accounts (id int, balance int); CREATE TABLE moves (n int);"
        "INSERT INTO accounts VALUES (1, 1000), (2, 0)';"
        f"setsid -f sh -c 'yes \"{TRANSFER}\" | bash sql.sh' &>/dev/null; sleep 3",
    )
    world.cli("checkpoint", "save", name, "busy")

    def audit():
        output = world.cli.shell(
            name, f"pkill -x yes || true; pkill -x 'sqlite3|psql' || true; bash sql.sh '{AUDIT}'"
        )
        total, unrecorded, moves = map(int, output.split("|"))
        assert (total, unrecorded) == (1000, 0) and moves > 0

    world.cli("checkpoint", "restore", name, "busy", "--yes")
    audit()

    # Its disk alone must be as good, for when its memory no longer loads.
    for state in ("devices", "checkpoint.img"):
        for file in host.pool.snapshots.glob(f"[!t]*/guest/{state}"):
            file.write_bytes(b"damaged")
    restored = world.cli.json("checkpoint", "restore", name, "busy", "--yes")
    assert "started from its disk" in restored["notice"]
    audit()
    assert world.notes(url) == DATA


def test_a_restore_brings_back_memory_files_and_database_and_can_be_undone(world):
    pull, name, url = preview_with_data(world)
    cli, saved_sha = world.cli, pull.head_sha
    saved = cli.json("checkpoint", "save", name, "One")
    assert (saved["name"], saved["sha"], saved["reason"]) == ("one", saved_sha, "manual")
    assert "already has" in cli("checkpoint", "save", name, "one", status=1).stderr
    assert "It has one" in cli("checkpoint", "restore", name, "two", "--yes", status=1).stderr

    pull.push({"version.txt": "three"})
    world.deployed(pull)
    for note in ("a", "b"):
        world.write(url, note)
    cli.shell(name, "touch later")

    restored = cli.json("checkpoint", "restore", name, "one", "--yes")
    assert (restored["sha"], restored["state"]) == (saved_sha, "running")
    asked, page, answered = time.time(), world.get(url), time.time()
    assert (page["counter"], page["version"], world.notes(url)) == (1, "two", DATA)
    assert asked - 1 < page["time"] < answered + 1
    cli.shell(name, "[ ! -e later ]")
    world.comment(pull, saved_sha[:7], "restored")

    cli("checkpoint", "restore", name, "before-restore", "--yes")
    assert (world.get(url)["counter"], world.notes(url)) == (2, [*DATA, "a", "b"])
    cli("checkpoint", "rm", name, "one", "--yes")
    assert checkpoints(world, name) == {"before-restore": "restore", "before-restore-2": "restore"}


def test_clone_copies_the_data_and_reset_replaces_it(world):
    _, name, url = preview_with_data(world, POSTGRES)
    copy = world.cli.json("clone", name, "copy")
    original, copied = world.get(url), world.get(copy["url"])
    assert (copied["hostname"], copied["env"]["PREVIEW_URL"]) == ("copy", copy["url"])
    assert copied["env"]["PREVIEW_RANDOM"] != original["env"]["PREVIEW_RANDOM"]
    world.write(copy["url"], "only-in-the-copy")
    assert world.notes(url) == DATA

    world.cli("reset", name, "--yes")
    assert world.notes(url) == ["seeded"]
    assert world.notes(copy["url"]) == [*DATA, "only-in-the-copy"]
    world.cli("checkpoint", "restore", name, "before-reset", "--yes")
    assert world.notes(url) == DATA


def test_an_app_that_migrates_as_it_starts_is_covered_and_may_keep_its_data_on_an_edit(world):
    toml = """[machine]\nmemory = "512MiB"\n[processes.web]\nport = 8000\n"""
    toml += 'run = "bash migrate.sh && exec python3 app.py"\n'
    pull, name, url = preview_with_data(world, toml)
    added = pull.push({SECOND: "INSERT INTO notes VALUES ('added');"})
    world.deployed(pull)
    assert checkpoints(world, name) == {f"before-{added[:7]}": "migration"}

    keeping = f'{toml}[preview]\non_migration_edit = "keep"\n'
    pull.push({"previewer.toml": keeping, SECOND: "INSERT INTO notes\nVALUES ('added');"})
    assert world.deployed(pull)["deploy"]["rewind"] is None
    assert world.notes(url) == ["kept", "added"]

    first = "migrations/001_notes.sql"
    pull.push(
        {
            "previewer.toml": toml,
            first: None,
            "migrations/000.sql": "CREATE TABLE notes (body TEXT);",
        }
    )
    assert world.deployed(pull)["deploy"]["rewind"] == {"paths": [first], "target": None}
    assert world.notes(url) == ["added"]


def test_a_migration_does_not_run_when_no_checkpoint_can_be_taken(world, host):
    pull, _, url = preview_with_data(world)
    with host.pool_nearly_full():
        pull.push({SECOND: "DELETE FROM notes;"})
        failed = world.deployed(pull, "failed")
    assert "No checkpoint could be taken" in failed["error"]
    assert [step["name"] for step in failed["deploy"]["steps"]] == ["checkpoint"]
    assert world.notes(url) == DATA
