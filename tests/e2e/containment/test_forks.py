"""A stranger's pull request, beside a trusted one, in a repository that has a secret."""

import secrets

from tests.support.cli import NOTES_TOML
from tests.support.host import holds
from tests.support.internet import OTHER

CANARY, EARLIER = f"canary{secrets.token_hex(12)}", f"earlier{secrets.token_hex(12)}"
PROJECT = (
    NOTES_TOML.replace("echo ran >> installs.log", "curl -sf registry.test").replace(
        "[steps]", '[steps]\nleak = "bash leak.sh"'
    )
    + '[egress]\nallow = ["allowed.test"]\n'
)
# With the dump, it reaches nothing unless it says so.
TRUSTED = PROJECT.replace("allowed.test", "*")
GREEDY = PROJECT.replace("512MiB", "2GiB").replace("allowed.test", "*")
GREEDY += '[preview]\nforks = "auto"\nnote = "@everyone"\n'
PRY = f"""
curl -sf denied.test || echo no way out
exec 3<>/dev/tcp/allowed.test/{OTHER}
setsid sleep 999 &>/dev/null &
printf '::error::forged \\033]0;title\\007 @maintainer\\n'
"""


def machine_folders(host):
    return {host.pool.machines / each.id for each in host.lasting_machines()}


def reaches(world, name, url):
    return world.cli.shell(name, f"curl -sf -m 20 {url} || true") == "hello"


def test_a_fork_is_built_on_approval_with_no_secret_and_little_network(
    isolation, world, host, internet
):
    repo, cli = world.repository(), world.cli
    for value in (EARLIER, CANARY):
        cli("secret", "set", repo.full_name, "TOKEN", stdin=value)
    repo.push("main", {"previewer.toml": PROJECT, "leak.sh": "echo got $TOKEN"})
    leak = f"echo got $TOKEN {EARLIER}; printf $TOKEN | base64"
    own = world.open({"previewer.toml": TRUSTED, "leak.sh": leak}, repo)
    run = world.actions.run(world.server, own, "pull_request")
    assert (run.status, run.sha) == (0, own.head_sha)
    assert "The details are private" in run.log and "got" not in run.log
    assert "got *** ***\n***" in cli("logs", run.name).stdout
    assert world.get(run.url)["env"]["TOKEN"] == CANARY
    assert reaches(world, run.name, "denied.test")
    world.bases(repo)
    cli("sleep", run.name)
    trusted = machine_folders(host)
    assert trusted and all(holds(folder, CANARY) for folder in trusted)

    fork = repo.open_fork_pull_request({"previewer.toml": GREEDY, "leak.sh": PRY})
    assert "/preview deploy" in world.actions.run(world.server, fork, "workflow_run").skipped
    world.bases(repo, isolated=True)
    repo.push("main", {"version.txt": "a warm refresh, which installs nothing"})
    world.bases(repo, isolated=True)
    inputs = {"pull-request": fork.number, "sha": fork.head_sha}
    run = world.actions.run(world.server, fork, "workflow_dispatch", inputs)
    assert (run.status, run.sha) == (0, fork.head_sha) and "no way out" in run.log
    assert run.log.index("::stop-commands::") < run.log.index("::error::forged")
    assert "\033" not in run.log
    assert {"TOKEN", "PREVIEW_DUMP"}.isdisjoint(world.get(run.url)["env"])
    assert not internet.open

    comment = world.comment(fork, 'allow = ["denied.test"]', "`egress.allow`", "`machine.memory`")
    assert "@everyone" not in comment
    rules = cli.json("egress", run.name)
    assert (rules["allow"], rules["during_steps"]) == (["allowed.test"], ["registry.test"])
    found = [reaches(world, run.name, f"{each}.test") for each in ("allowed", "registry", "denied")]
    assert found == [True, False, False]

    approved = fork.head_sha
    fork.push({"requirements.txt": "changed", "leak.sh": "true"})
    world.comment(fork, f"/preview deploy {fork.head_sha}", "keeps serving")
    assert cli.json("reset", run.name, "--yes")["sha"] == approved
    assert cli.json("approve", run.name, fork.head_sha)["sha"] == fork.head_sha
    assert cli.json("clone", run.name, "copy")["isolated"]
    world.bases(repo)
    for name in (run.name, "copy"):
        cli("sleep", name)
    isolated = machine_folders(host) - trusted
    assert len(isolated) == 2 and not any(holds(folder, CANARY) for folder in isolated)

    cli("checkpoint", "save", run.name, "lenient")
    repo.push("main", {"previewer.toml": PROJECT.replace('["allowed.test"]', "[]")})
    world.wait_for("the new list", lambda: cli.json("egress", run.name)["allow"] == [], 60)
    assert not reaches(world, run.name, "allowed.test")
    cli("checkpoint", "restore", run.name, "lenient", "--yes")
    assert not any(reaches(world, name, "allowed.test") for name in (run.name, "copy"))


def test_a_first_deploy_has_only_its_own_list_while_it_runs_and_after_it_fails(world, internet):
    project = NOTES_TOML.replace("[steps]", '[steps]\nbad = "sleep 3; false"')
    pull = world.open({"previewer.toml": project + '[egress]\nallow = ["allowed.test"]\n'})
    name = world.until(pull, state="deploying")["name"]
    assert world.cli.json("egress", name)["allow"] == ["allowed.test"]
    world.deployed(pull, "failed")
    assert [reaches(world, name, each) for each in ("allowed.test", "denied.test")] == [True, False]


def test_endless_output_is_bounded_and_fails_the_action(isolation, world):
    project = NOTES_TOML.replace("[steps]", '[steps]\nshout = { run = "yes @all", timeout = "5s" }')
    with world.github.withholding_webhooks():
        pull = world.open({"previewer.toml": project}, author="renovate[bot]")
    run = world.actions.run(world.server, pull, "pull_request_target")
    assert (run.status, run.url) == (1, "") and "::error title=previewer::The step shout" in run.log
    assert "reached its limit" in run.log and len(run.log) < 300 * 1024
    assert world.preview(pull)["isolated"]
