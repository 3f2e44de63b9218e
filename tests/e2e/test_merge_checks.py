"""Two pull requests whose migrations each pass, and break the default branch together."""

TABLE = "CREATE TABLE {} (name TEXT);"
FAILS = "fails to migrate when merged into the default branch"
# Only the default branch's seeded data and its migration, in that order, let this one pass.
MENDED = """CREATE TABLE proof (seeded INT CHECK (seeded = 1));
INSERT INTO proof SELECT count(*) FROM notes WHERE body = 'seeded';"""


def merge_of(world, pull, status):
    def look():
        merge = world.preview(pull)["merge"]
        return merge if merge and merge["status"] != "pending" else None

    merge = world.wait_for("the merge check", look, 300)
    assert (merge["status"], merge["sha"]) == (status, pull.head_sha), merge
    return merge


def concludes(world, pull, outcome):
    world.wait_for(outcome, lambda: pull.repo.outcome(pull.head_sha) == outcome, 60)


def test_the_second_of_two_clashing_pull_requests_is_told_until_a_push_mends_it(world):
    repo = world.repository()
    repo.push("main", {})
    world.bases(repo)
    landing = {"migrations/002_first.sql": TABLE.format("tag")}
    first = world.open(landing, repo, "first")
    second = world.open({"migrations/002_second.sql": TABLE.format("tag")}, repo, "second")
    assert world.deployed(first)["merge"] is None
    before = world.deployed(second)
    concludes(world, second, "success")
    world.cli.shell(before["name"], "bash sql.sh \"INSERT INTO notes VALUES ('mine')\"")

    main = repo.push("main", landing)
    first.close()
    assert merge_of(world, second, "fails")["onto"] == main
    world.comment(second, FAILS, "table tag already exists")
    concludes(world, second, "failure")
    assert "table tag already exists" in world.cli("show", before["name"]).stdout
    assert world.preview(second)["deploy"]["id"] == before["deploy"]["id"]
    assert world.notes(before["url"]) == ["seeded", "mine"]
    assert "002_first.sql" not in world.cli.shell(before["name"], "ls migrations")

    second.push({"migrations/002_second.sql": None, "migrations/003_second.sql": MENDED})
    world.deployed(second)
    merge_of(world, second, "passes")
    concludes(world, second, "success")
    assert "default branch.**" not in second.comment

    second.close()
    fork = repo.open_fork_pull_request({"migrations/004_a.sql": TABLE.format("other")})
    repo.push("main", {"migrations/004_a.sql": TABLE.format("due")})
    world.comment(fork, approval := f"/preview deploy {fork.head_sha}")
    assert world.preview(fork)["merge"] is None
    fork.say(approval)
    world.deployed(fork)
    assert merge_of(world, fork, "conflicts")["conflicts"] == ["migrations/004_a.sql"]
    world.comment(fork, "A migration conflicts with the default branch")
    fork.push({"migrations/004_a.sql": None, "migrations/004_b.sql": TABLE.format("due")})
    world.comment(fork, approval := f"/preview deploy {fork.head_sha}")
    assert world.preview(fork)["merge"] is None and "conflicts" not in fork.comment
    fork.say(approval)
    assert world.deployed(fork)["isolated"]
    assert "table due already exists" in merge_of(world, fork, "fails")["error"]
