"""What migrations do to real databases, and what GitHub and a developer are told of it."""

import pytest

from previewer.admin.demo.git import files_in
from tests.support.cli import NOTES, NOTES_TOML, Checkout
from tests.support.comparing import losses_in

SERVERS = """
[machine]
services = ["{service}"]
[steps]
migrate = "{client} <$(ls migrations/* | tail -1)"
[processes.web]
run = "python3 -m http.server $PORT"
port = 8000
"""
CLIENTS = {"postgres": "psql -v ON_ERROR_STOP=1 $DATABASE_URL", "mariadb": "mariadb"}
SCHEMA = """
CREATE TABLE users (id int PRIMARY KEY, name varchar(40), phone text, age int, note text);
INSERT INTO users WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
SELECT i, concat('café number ', i), CASE WHEN i <= 600 THEN concat('555-', i) END, i % 90,
    CASE WHEN i <= 10 THEN 'NULL' ELSE 'a\ttab and
a line' END FROM n;
CREATE TABLE orders (id int PRIMARY KEY, total int);
INSERT INTO orders VALUES (1, 100), (2, 250);
CREATE TABLE untouched (id int);
"""
CHANGE = """
ALTER TABLE users DROP COLUMN phone;
UPDATE users SET note = NULL WHERE id <= 10;
UPDATE users SET name = left(name, 14);
ALTER TABLE orders RENAME TO purchases;
CREATE INDEX by_age ON users (age);
"""
RETYPE = {
    "postgres": "ALTER TABLE users ALTER age TYPE numeric(9, 2), ALTER name TYPE varchar(14);",
    "mariadb": "ALTER TABLE users MODIFY age numeric(9, 2), MODIFY name varchar(14);",
}
GATED = f'{NOTES_TOML}[preview]\non_data_loss = "fail"\n'


@pytest.mark.parametrize("service", CLIENTS)
def test_a_servers_losses_are_counted_and_a_rename_or_a_wider_type_is_none(
    world, tmp_path, service
):
    checkout = Checkout(tmp_path / "shop")
    toml = SERVERS.format(service=service, client=CLIENTS[service])
    checkout.commit({"previewer.toml": toml, "migrations/1_a.sql": SCHEMA})
    world.cli("up", checkout.path)
    assert "No migration" in world.cli("diff", "shop", status=1).stderr
    checkout.commit({"migrations/2_b.sql": CHANGE + RETYPE[service]})
    checkpoint = world.cli.json("up", checkout.path)["deploy"]["checkpoint"]
    world.cli.shell("shop", f"echo 'DELETE FROM purchases' | {CLIENTS[service]}")

    (database,) = world.cli.json("diff", "shop")["databases"]
    lost = {
        "users.phone": {"dropped": 600},
        "users.note": {"nulled": 10},
        "users.name": {"truncated": 901},
    }
    assert (database["engine"], losses_in(database["tables"])) == (service, lost)
    purchases, untouched, users = database["tables"]
    assert (purchases["old_name"], purchases["rows_after"], untouched["change"]) == (
        "orders",
        2,
        "none",
    )
    assert users["indexes"] == [{"name": "by_age", "change": "added"}]
    if service == "postgres":
        assert [(each["rewritten"], each["locked"]) for each in database["tables"]] == [
            (False, True),
            (False, False),
            (True, True),
        ]
    since = world.cli("diff", "shop", checkpoint).stdout
    assert "phone: dropped, text, values lost (dropped): 600" in since and "rows 2 -> 0" in since


def test_a_loss_fails_the_check_over_later_pushes_until_it_is_accepted(world):
    repo = world.repository(files_in(NOTES) | {"previewer.toml": GATED})
    repo.push("main", {})
    world.bases(repo)
    pull = world.open({"migrations/002_more.sql": "CREATE TABLE tags (name TEXT);"}, repo)
    preview = world.deployed(pull)

    def concluded():
        def look():
            outcome = repo.outcome(pull.head_sha)
            return outcome if outcome in ("success", "failure") else None

        return world.wait_for("the check", look, 300)

    assert concluded() == "success"
    world.comment(pull, "lost no values", "still answers at 2 paths")
    world.write(preview["url"], "private")
    assert world.get(f"{preview['url']}/notes") and world.get(f"{preview['url']}/?token=hush")

    drop = "ALTER TABLE notes ADD `@id` INT; ALTER TABLE notes DROP COLUMN body;"
    pull.push({"migrations/003_drop.sql": drop, "previewer.toml": NOTES_TOML})
    assert concluded() == "failure"
    comment = world.comment(pull, "`notes.body` dropped: 2 values lost", "fails on the new schema")
    assert "at 1 of 5 paths" in comment and "hush" not in comment and "/notes`" not in comment
    assert comment.count("2 values lost") == 2 and "/preview restore before-" in comment
    assert (
        f"{preview['url']}/notes: 200, now no answer" in world.cli("diff", preview["name"]).stdout
    )

    lossy = pull.head_sha
    pull.push({"version.txt": "two"})
    assert concluded() == "failure"
    pull.say(f"/preview accept-loss {lossy}")
    world.wait_for("a refusal", lambda: pull.replies, 60)
    pull.say(f"/preview accept-loss {pull.head_sha[:12]}", "stranger")
    world.settle()
    assert concluded() == "failure"
    pull.say(f"/preview accept-loss {pull.head_sha[:12]}")
    world.wait_for("the check to pass", lambda: repo.outcome(pull.head_sha) == "success", 60)
