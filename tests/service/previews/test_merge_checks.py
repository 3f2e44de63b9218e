"""A pull request's migrations, tried on those that the default branch has gained since."""

from dataclasses import replace

import pytest

from previewer.common.errors import TooLarge
from previewer.server.merge_checks.worker import machine_id_of
from previewer.server.runloop.deadline import DeployFailed
from previewer.server.web.presenter import Presenter
from tests.service.previews.reach import reach_of_steps
from tests.service.previews.test_scratch_machines import set_own_secret
from tests.simulation.github import ORIGIN, Pull
from tests.simulation.node import REGISTRY
from tests.simulation.source import FAILING, LEAF, NAMED, Config
from tests.simulation.world import SECRET

FAILS = "This fails to migrate when merged into the default branch"
OURS, THEIRS, HARMLESS = ("init", f"{LEAF}a"), ("init", f"{LEAF}b"), ("init", f"{NAMED}c")


def land(world, **changes):
    world.github.default = world.commits.add(world.github.default, **changes)
    world.deliver(world.github.announce("push", ref="refs/heads/main"))
    world.until(lambda: world.mirrors[ORIGIN].default_sha() == world.github.default.sha)
    world.wait(1)


def merge_of(world, id):
    present = Presenter(world.settings, world.store, world.server.gates, world.server.link_paths)
    return present.preview(world.preview(id))["merge"]


def result(world, id):
    world.until(lambda: (merge_of(world, id) or {}).get("status") not in (None, "pending"), 600)
    world.wait(2)
    return merge_of(world, id)


def check_of(world, id):
    status = world.github.statuses[world.github.pulls[world.preview(id).number].head.sha]
    return status["state"], status["description"]


def opened(world, kind="team", **changes):
    id = world.open(kind, **{"migrations": OURS} | changes)
    world.settle()
    world.until(lambda: not world.store.comparisons.count(finished=False))
    return id


def in_run(world, id):
    world.until(lambda: machine_id_of(id) in world.guests.building)


@pytest.fixture
def runs(world, monkeypatch):
    """Each deploy on a merge check's machine, as the migrations that it had and that it got."""
    seen, roll_out = [], world.guests.roll_out

    def note(machine, plan, *rest, **options):
        if machine.id == machine_id_of(machine.owner.id):
            had = world.backend.contents(machine.id).migrations
            seen.append((had, world.commits[plan.sha].migrations))
        return roll_out(machine, plan, *rest, **options)

    monkeypatch.setattr(world.guests, "roll_out", note)
    return seen


@pytest.fixture
def writes(world, monkeypatch):
    seen, send = [], world.github.send

    def note(request, *rest):
        seen.extend([request.path] * (request.method != "GET"))
        return send(request, *rest)

    monkeypatch.setattr(world.github, "send", note)
    return seen


@pytest.mark.parametrize("bases", [0, 2])
def test_two_leaves_fail_on_the_default_branchs_data_until_a_push_mends_it(world, runs, bases):
    world.configure(bases=bases)
    id = opened(world)
    assert merge_of(world, id) is None and world.answers(id)
    disk = world.backend.contents(id)

    land(world, migrations=THEIRS)
    merge = result(world, id)
    assert (merge["status"], merge["onto"]) == ("fails", world.github.default.sha)
    assert runs == [((), THEIRS)] * (not bases) + [(THEIRS, (*OURS, THEIRS[1]))]
    assert FAILS in world.comments(id)[0] and "The step migrate exited" in world.comments(id)[0]
    assert check_of(world, id) == ("failure", f"{FAILS}. The comment says why")
    assert world.backend.contents(id) == disk and not world.backend.machine(machine_id_of(id))

    head = world.push(id, migrations=HARMLESS)
    assert (merge_of(world, id) or {"status": "pending"})["status"] == "pending"
    assert (result(world, id)["status"], merge_of(world, id)["sha"]) == ("passes", head)
    assert FAILS not in world.comments(id)[0] and check_of(world, id)[0] == "success"


def test_the_default_branch_can_mend_it_and_a_failure_stands_until_then(world):
    id = opened(world)
    land(world, migrations=THEIRS)
    result(world, id)
    land(world, migrations=HARMLESS)
    assert merge_of(world, id)["status"] == "pending" and check_of(world, id)[0] == "failure"
    assert result(world, id)["status"] == "passes" and check_of(world, id)[0] == "success"
    land(world, migrations=("init",))
    assert merge_of(world, id) is None


def test_one_that_opens_behind_is_checked_and_one_without_migrations_is_not(world):
    old = world.github.default
    land(world, migrations=THEIRS)
    for number, migrations in enumerate((OURS, old.migrations), 1):
        head = world.commits.add(old, migrations=migrations)
        world.github.pulls[number] = Pull(number, "team", head)
        world.deliver(world.github.announce("pull_request", action="opened", number=number))
    world.settle()
    behind, plain = (world.store.previews.last(name=f"shop-pr-{each}").id for each in (1, 2))
    assert result(world, behind)["status"] == "fails" and merge_of(world, plain) is None
    assert merge_of(world, opened(world, migrations=(*THEIRS, "more"))) is None


def test_one_into_another_branch_is_checked_only_once_it_targets_the_default(world):
    id = opened(world)
    land(world, migrations=THEIRS)
    for base, checked in (("release", False), ("main", True)):
        world.github.pulls[1].base = base
        world.deliver(world.github.announce("pull_request", action="edited", number=1))
        world.wait(30)
        assert bool(merge_of(world, id)) == (FAILS in world.comments(id)[0]) == checked


def test_a_conflict_needs_no_machine_and_says_whether_it_is_in_a_migration(world, runs, writes):
    clash, other = opened(world, migrations=("init", "ours")), opened(world, lock="ours")
    land(world, migrations=("init", "theirs"), lock="theirs")
    assert result(world, clash)["conflicts"] == ("migrations/0002_change.sql",)
    assert "A migration conflicts" in check_of(world, clash)[1]
    assert check_of(world, clash)[0] == "failure"
    assert result(world, other)["conflicts"] == ("lock",) and not runs
    assert (
        "its migrations were not tried there.** Git cannot merge `lock`."
        in (world.comments(other)[0])
    )

    writes.clear()
    land(world)
    world.wait(5)
    assert not writes
    land(world, lock="1")
    assert result(world, other)["status"] == "passes" and check_of(world, other)[0] == "success"


@pytest.mark.parametrize(("rule", "state"), [("report", "success"), ("fail", "failure")])
def test_a_conflict_in_another_file_says_nothing_of_the_migrations(world, rule, state):
    world.configure(Config(on_data_loss=rule), bases=2)
    land(world)
    world.until(world.store.bases.count)
    id = opened(world, lock="ours")
    land(world, migrations=HARMLESS, lock="theirs")
    assert result(world, id)["status"] == "conflicts"
    assert check_of(world, id)[0] == state and "were not tried" in check_of(world, id)[1]
    assert "❌" not in world.comments(id)[0]


def test_commits_that_cannot_be_read_do_not_pass_in_silence(world, monkeypatch):
    world.configure(Config(on_data_loss="fail"), bases=2)
    land(world)
    world.until(world.store.bases.count)
    id, mirror = opened(world), world.mirrors[ORIGIN]
    files = mirror.files

    def too_large(sha, max_bytes):
        if world.commits[sha].migrations == THEIRS:
            raise TooLarge("The commit is too large.")
        return files(sha, max_bytes)

    monkeypatch.setattr(mirror, "files", too_large)
    land(world, migrations=THEIRS)
    assert result(world, id)["inconclusive"] and check_of(world, id)[0] == "failure"
    land(world, migrations=HARMLESS)
    assert result(world, id)["status"] == "passes" and check_of(world, id)[0] == "success"


@pytest.mark.parametrize("migrations", [HARMLESS, THEIRS], ids=["passes", "fails"])
def test_a_run_cannot_migrate_a_database_that_the_previews_own_secret_leads_to(
    world, monkeypatch, migrations
):
    id = opened(world)
    reach = reach_of_steps(world, monkeypatch, machine_id_of(id))
    set_own_secret(world, id)
    land(world, migrations=migrations)
    merge = result(world, id)
    assert (reach["install"], reach["migrate"], reach["seed"]) == (("*",), (), ())
    # The simulation's steps all ask for a host.
    assert merge["status"] == "passes" or "had no network" in merge["inconclusive"]
    assert (merge["status"] == "passes") == (migrations == HARMLESS)


def test_fifty_pull_requests_make_one_run_each_and_no_write(world, runs, writes):
    """The invariants hold the runs to one at a time."""
    world.configure(bases=2, builds=2, previews=60, awake_memory="64GiB")
    world.github.default = world.commits.add(world.github.default, step_seconds=0.01)
    ids = [world.open(migrations=("init", f"{NAMED}{number}")) for number in range(50)]
    world.settle()
    world.until(lambda: not world.store.comparisons.count(finished=False), 1000)
    world.wait(5)
    writes.clear()
    for number in range(3):
        land(world, migrations=("init", f"change {number}"), step_seconds=1)
    assert {result(world, id)["status"] for id in ids} == {"passes"}
    assert sum(had == ("init", "change 2") for had, _ in runs) == 50 and len(runs) <= 52

    runs.clear()
    land(world, lock="new")
    world.wait(60)
    assert not runs and not writes


@pytest.mark.parametrize(("migrations", "state"), [(HARMLESS, "success"), (THEIRS, "failure")])
def test_a_check_that_fails_on_data_loss_waits_for_the_merge(world, migrations, state):
    world.configure(Config(on_data_loss="fail"), bases=2)
    land(world)
    world.until(world.store.bases.count)
    id = opened(world)
    world.wait(3)
    assert check_of(world, id)[0] == "success"
    land(world, migrations=migrations, step_seconds=5)
    assert check_of(world, id) == ("pending", "Trying the migrations on the default branch")
    result(world, id)
    assert check_of(world, id)[0] == state


@pytest.mark.parametrize(("rule", "state"), [("report", "success"), ("fail", "failure")])
def test_a_broken_default_branch_is_not_blamed_on_the_pull_request(world, rule, state):
    world.configure(Config(on_data_loss=rule), bases=2)
    land(world)
    world.until(world.store.bases.count)
    id = opened(world, migrations=HARMLESS)
    assert check_of(world, id)[0] == "success"
    land(world, migrations=(*OURS, THEIRS[1]))
    assert "default branch fails by itself" in result(world, id)["inconclusive"]
    assert check_of(world, id)[0] == state and FAILS not in world.comments(id)[0]
    land(world, migrations=OURS)
    assert result(world, id)["status"] == "passes"


def test_a_step_after_migrate_decides_nothing(world):
    id = opened(world)
    land(world, migrations=HARMLESS, config=replace(world.github.default.config, check=FAILING))
    assert result(world, id)["status"] == "passes"


def test_a_forks_run_has_its_builds_network_and_only_its_approved_commit(world, runs):
    world.configure(Config(forks="approve"), bases=2)
    id = world.open("fork", migrations=OURS, lock="more")
    land(world, migrations=THEIRS)
    world.wait(30)
    assert merge_of(world, id) is None and not runs

    world.invariants.approved.add(sha := world.github.pulls[1].head.sha)
    world.say(id, f"/preview deploy {sha}")
    world.until(lambda: machine_id_of(id) in world.guests.in_step, 300)
    assert world.backend.machine(machine_id_of(id)).egress.allow == (REGISTRY,)
    assert result(world, id)["status"] == "fails"

    runs.clear()
    world.github.pulls[1].head = world.commits.add(world.github.pulls[1].head)
    world.deliver(world.github.announce("pull_request", action="synchronize", number=1))
    land(world, migrations=(*THEIRS, "more"))
    world.wait(60)
    assert merge_of(world, id) is None and not runs and FAILS not in world.comments(id)[0]


def test_a_private_previews_cause_is_not_posted(world):
    world.set_secret()
    id = opened(world)
    land(world, migrations=THEIRS)
    assert "planted-" in result(world, id)["error"]
    comment = world.comments(id)[0]
    assert FAILS in comment and "exited" not in comment and "prints the cause" in comment


def test_a_secret_in_the_cause_is_masked(world, monkeypatch):
    def fail(id, progress, message):
        raise DeployFailed(f"Cannot log in with {SECRET}.")

    world.set_secret()
    monkeypatch.setattr(world.guests, "_fail", fail)
    id = opened(world)
    land(world, migrations=THEIRS)
    assert result(world, id)["error"] == "Cannot log in with ***."


def test_a_run_gives_way_to_a_deploy_and_outlasts_a_restart(world):
    world.configure(builds=1)
    id = opened(world)
    land(world, migrations=THEIRS, step_seconds=8)
    in_run(world, id)
    other = world.open(step_seconds=0.1)
    world.until(lambda: world.preview(other).status.release)
    assert world.store.merge_checks.get(id).result is None
    in_run(world, id)
    world.kill()
    world.start()
    assert result(world, id)["status"] == "fails" and not merge_of(world, id)["inconclusive"]


def test_a_machine_that_never_starts_ends_the_check_until_a_redeploy(world):
    id = opened(world)
    world.break_calls("node.create", machine_id_of(id), definite=False)
    land(world, migrations=HARMLESS)
    assert result(world, id)["inconclusive"] == "Its throwaway machine failed 3 times."
    world.faults.heal()
    world.command(id, "redeploy")
    assert result(world, id)["status"] == "passes"


def test_closing_keeps_a_failed_check_and_starts_no_run(world, runs):
    id = opened(world)
    land(world, migrations=THEIRS)
    result(world, id)
    world.set_open(id, False)
    runs.clear()
    land(world, migrations=HARMLESS)
    world.wait(30)
    assert not runs and check_of(world, id)[0] == "failure" and merge_of(world, id) is None
    world.set_open(id, True)
    assert result(world, id)["status"] == "passes"
