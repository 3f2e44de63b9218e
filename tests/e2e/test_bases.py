"""New previews start from the default branch, already deployed and seeded."""

import os
import re
import signal

from previewer.server.deploy.spares import SPARE_PREFIX
from tests.support.cli import NOTES, NOTES_TOML, Checkout

FRONT_END = NOTES_TOML.replace(
    "[steps]",
    """[env]
API = "${PREVIEW_URL}"
[steps]
declared = { run = "printenv PREVIEW_URL >a", watch = ["ui/"], watch_env = ["PREVIEW_URL"] }
undeclared = { run = "printenv API >b", watch = ["ui/"] }
""",
)


def ran(preview):
    steps = preview["deploy"]["steps"]
    own = {"install", "migrate", "seed", "declared", "undeclared"}
    return [step["name"] for step in steps if step["status"] == "passed" and step["name"] in own]


def test_a_preview_clones_the_newest_base_that_fits(world, host):
    repo = world.repository()
    first = repo.push("main", {"previewer.toml": FRONT_END})
    assert world.bases(repo)["shas"] == [first]
    repo.push("behind", {"version.txt": "behind"})

    second = repo.push("main", {"migrations/002.sql": "INSERT INTO notes VALUES ('second');"})
    assert world.bases(repo)["shas"] == [second, first]
    repo.push("main", {"migrations/003.sql": "nonsense;"})
    broken = world.bases(repo)
    assert broken["shas"] == [second, first] and "migrate" in broken["error"]
    assert "syntax error" in world.cli("logs", broken["builder"]).stdout
    world.wait_for("the builder's machine to go", lambda: not host.lasting_machines(), 60)
    assert world.cli.json("ls") == []

    fixed = world.open({"migrations/003.sql": None, "version.txt": "two"}, repo)
    ahead, behind = world.deployed(fixed), world.deployed(repo.open_pull_request("behind"))
    assert [each["deploy"]["base"] for each in (ahead, behind)] == [second, first]
    assert ran(ahead) == ran(behind) == ["declared", "undeclared"]
    assert world.notes(ahead["url"]) == ["seeded", "second"]
    assert world.notes(behind["url"]) == ["seeded"]
    assert world.cli.shell(ahead["name"], "cat a b").split() == [ahead["url"]] * 2
    one, other = world.get(ahead["url"]), world.get(behind["url"])
    assert (one["version"], one["env"]["PREVIEW_URL"]) == ("two", ahead["url"])
    assert one["started"] != other["started"]
    assert one["env"]["PREVIEW_RANDOM"] != other["env"]["PREVIEW_RANDOM"]

    fixed.push({"migrations/002.sql": "INSERT INTO notes VALUES ('edited');"})
    rewound = world.deployed(fixed)
    assert (rewound["deploy"]["base"], world.notes(ahead["url"])) == (first, ["seeded", "edited"])


def test_up_starts_from_the_local_default_branch_even_without_migrations(world, tmp_path):
    checkout = Checkout(tmp_path / "notes", NOTES, branch="main")
    toml = '[machine]\nmemory = "512MiB"\n[processes.web]\nrun = "python3 app.py"\nport = 8000\n'
    main = checkout.commit({"previewer.toml": toml, "migrations/001_notes.sql": None})
    assert world.cli.json("up", checkout.path)["deploy"]["base"] is None
    world.wait_for("the base", lambda: world.cli.json("bases")[0]["shas"] == [main])

    checkout.git("switch", "--create", "topic")
    for version in ("two", "three"):
        checkout.commit({"version.txt": version})
    warm = world.cli.json("up", checkout.path, "--name", "warm")
    assert (warm["deploy"]["base"], world.get(warm["url"])["version"]) == (main, "three")


def test_a_new_preview_is_the_spare_with_its_own_name_and_outlasts_its_node(world, host):
    repo, start = world.repository(), len(world.server.log.read_text())
    repo.push("main", {})
    assert not world.bases(repo)["error"]
    ready = re.compile(rf"a spare is ready.*({SPARE_PREFIX}\w+)")
    found = world.wait_for("a spare", lambda: ready.search(world.server.log.read_text()[start:]))
    (spare,) = [each for each in host.node.spares() if each.id == found[1]]
    assert not spare.egress.allow
    processes = host.processes(spares=True)

    pull = world.open({"version.txt": "two"}, repo)
    preview = world.deployed(pull)
    name, url = preview["name"], preview["url"]
    assert host.node.machine(spare.id) is None and processes & host.processes()
    assert world.cli.shell(name, "hostname; cat /etc/hostname").split() == [name] * 2
    world.write(url, "kept")
    started = world.get(url)["started"]

    os.kill(world.node_process(), signal.SIGKILL)
    assert world.get(url)["started"] == started
    world.cli("sleep", name)
    assert world.notes(url) == ["seeded", "kept"]
