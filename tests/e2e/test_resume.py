"""A first deploy that is tried again resumes after its last slow step."""

from tests.support.cli import NOTES, NOTES_TOML, Checkout

SLOW = "echo $SRANDOM >> built; setsid sleep 7003 >/dev/null 2>&1 & sleep 6"


def project(last, start="python3 app.py"):
    steps = f'[steps]\nslow = {{ run = "{SLOW}", watch = ["ui/"] }}\n'
    text = NOTES_TOML.replace("[steps]\n", steps).replace("python3 app.py", start)
    last_step = f'last = {{ run = "{last}", watch = [] }}\n'
    return {"previewer.toml": text.replace("[processes.web]", f"{last_step}[processes.web]")}


def test_a_mended_first_deploy_resumes_and_its_base_waits_for_it(world, tmp_path):
    cli, checkout = world.cli, Checkout(tmp_path / "notes", NOTES, branch="main")

    def built():
        return cli.shell("notes", "cat built")

    def status_of(step):
        steps = cli.json("show", "notes")["deploy"]["steps"]
        return next(each["status"] for each in steps if each["name"] == step)

    checkout.commit(project("exit 3"))
    assert "last exited with status 3" in cli("up", checkout.path, status=1).stderr
    first = built()
    [bases] = cli.json("bases")
    assert (bases["building"], bases["error"], bases["waiting_for"]) == (None, None, "notes")

    checkout.commit(project("exit 4"))
    assert "last exited with status 4" in cli("up", checkout.path, status=1).stderr
    assert (status_of("slow"), built()) == ("skipped", first)
    assert "Resuming after the step" in cli("logs", "notes").stdout

    cli("reset", "notes", "--yes", status=1)
    afresh = built()
    assert status_of("slow") == "passed" and afresh != first and len(afresh.split()) == 1

    checkout.commit(project("sleep 6", start="exit 5"))
    assert "does not stay up" in cli("up", checkout.path, status=1).stderr
    assert (status_of("slow"), status_of("last")) == ("skipped", "passed")

    sha = checkout.commit(project("sleep 6"))
    preview = cli.json("up", checkout.path)
    assert (preview["sha"], status_of("last"), built()) == (sha, "skipped", afresh)
    assert world.notes(preview["url"]) == ["seeded"]
    assert cli.shell("notes", "git rev-parse HEAD; pgrep -cfx 'sleep 7003'").split() == [sha, "1"]
    world.wait_for("the base", lambda: cli.json("bases")[0]["shas"] == [sha])
