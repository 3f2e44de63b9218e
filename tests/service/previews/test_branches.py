"""A branch's preview keeps its data, and each commit is told its own outcome."""

from dataclasses import replace

import pytest

from previewer.server.previews.summary import summarize
from tests.simulation.faults import Fault
from tests.simulation.source import DROP, Config

RULES = Config(branches=("staging", "release/*"))


def push(world, name="staging", *, settle=True, **changes):
    github = world.github
    head = world.commits.add(github.heads.get(name, github.default), **changes)
    if name == "main":
        github.default = head
    else:
        github.branches[name] = head
    world.deliver(github.announce("push", ref=f"refs/heads/{name}"))
    if settle:
        world.settle()
    return head.sha


def delete(world, name="staging"):
    del world.github.branches[name]
    world.github.deleted.add(name)
    world.deliver(world.github.announce("push", ref=f"refs/heads/{name}"))
    world.wait(15)


def status(world, sha):
    [found] = [each for key, each in world.github.branch_statuses.items() if key[0] == sha]
    return found["state"], found["description"]


def staging(world, rules=RULES, **limits):
    """The preview's id, once a visitor has left data. The sweep finds it: no webhook has come."""
    world.configure(rules, **limits)
    world.github.branches["staging"] = world.commits.add(world.github.default)
    world.until(lambda: world.store.previews.count())
    world.settle()
    [preview] = world.store.previews.all()
    assert world.answers(preview.id)
    return preview.id


def test_it_sleeps_and_never_expires(world):
    id = staging(world)
    world.pass_days(200)
    assert world.preview(id).status.phase == "asleep"
    assert world.answers(id) and len(world.rows(id)) == 2


def test_a_reverted_or_squashed_migration_rewinds_nothing(world):
    id = staging(world)
    push(world, migrations=("init", "more"))
    assert world.answers(id)
    sha = push(world, migrations=("squashed",))
    assert (world.preview(id).status.release.sha, len(world.rows(id))) == (sha, 2)


def test_its_checkpoints_do_not_grow_with_its_migrations(world):
    id = staging(world)
    for count in range(1, 14):
        push(world, migrations=("init", *map(str, range(count))), step_seconds=0.1)
    assert len(world.saved(id)) <= 11


@pytest.mark.parametrize(("rule", "state"), [("report", "success"), ("fail", "failure")])
def test_a_loss_is_told_on_its_own_commit_alone(world, rule, state):
    id = staging(world, replace(RULES, on_data_loss=rule))
    lossy = push(world, migrations=("init", DROP))
    later = push(world)
    assert status(world, lossy) == (state, "A migration loses data. previewer diff says which")
    assert status(world, later) == ("success", "The preview is ready")
    assert f"before-{lossy[:7]}" in world.saved(id) and not world.github.statuses


@pytest.mark.parametrize("branch", ["staging", "main"])
@pytest.mark.parametrize("config", [None, replace(RULES, broken=True)], ids=["missing", "broken"])
def test_a_bad_file_leaves_it_serving(world, branch, config):
    id = staging(world)
    sha = push(world, branch, config=config)
    assert world.answers(id) and len(world.rows(id)) == 2
    if branch == "staging":
        state, words = status(world, sha)
        assert state == "failure" and "previewer.toml" in words


def test_only_the_default_branchs_patterns_count_and_leaving_them_is_a_close(world):
    id = staging(world)
    push(world, "topic", config=Config(branches=("topic",)))
    assert world.store.branches.count() == 1
    push(world, "main", config=Config())
    world.wait(15)
    assert world.preview(id).spec.closed_at and not world.backend.machine(id)
    push(world, "main", config=RULES)
    assert world.answers(id) and len(world.rows(id)) == 2


def test_an_outage_or_a_404_is_no_deletion(world):
    id = staging(world)
    world.github.hidden = True
    world.pass_days(1)
    world.github.hidden = False
    world.faults.active.append(Fault("git.list", "for ever"))
    world.pass_days(1)
    assert "closed" not in world.events(id)


def test_a_removal_lasts_until_the_next_push(world):
    old = world.preview(staging(world))
    world.writes.may_remove.add(old.id)
    world.call(lambda server: server.service.remove(old))
    world.pass_days(40)
    assert not world.store.previews.count(removed_at=None)
    push(world)
    assert world.store.previews.last(removed_at=None).name == old.name


def test_a_branch_beyond_the_limit_is_told_and_gets_the_next_free_place(world):
    staging(world, branch_previews=1)
    sha = push(world, "release/1")
    state, description = status(world, sha)
    assert state == "failure" and "limit of 1 preview of branches" in description
    delete(world)
    world.settle()
    assert status(world, sha) == ("success", "The preview is ready")


def test_nothing_is_left_of_a_deleted_branch_in_the_end(world):
    staging(world)
    delete(world)
    for days in (15, 31, 1):
        world.pass_days(days)
    assert not (world.store.previews.count() or world.store.branches.count())


@pytest.mark.parametrize("obstacle", ["no place", "full server", "broken file", "no fetch"])
def test_the_data_of_a_branch_that_came_back_outlasts_whatever_keeps_it_undeployed(world, obstacle):
    limits = {"no place": {"branch_previews": 1}, "full server": {"previews": 1}}
    id = staging(world, **limits.get(obstacle, {}))
    delete(world)
    push(world, "release/1")
    if obstacle == "no fetch":
        world.faults.active.append(Fault("git.fetch", "for ever"))
    push(world, settle=False, config=replace(RULES, broken=obstacle == "broken file"))
    world.wait(300)
    for days in (15, 1):
        world.pass_days(days)
    assert world.preview(id).held and not world.preview(id).spec.removed_at

    world.faults.heal()
    delete(world, "release/1")
    push(world, config=RULES)
    assert world.answers(id) and len(world.rows(id)) == 2


@pytest.mark.parametrize("branch", ["staging", "main", "release/new"])
def test_a_commit_that_cannot_be_fetched_is_told_so_until_it_can(world, branch):
    id = staging(world)
    push(world, "main", config=replace(RULES, branches=(*RULES.branches, "main")))
    served = world.preview(id).spec.sha
    world.faults.active.append(Fault("git.fetch", "for ever"))
    sha = push(world, branch)
    world.wait(300)
    state, words = status(world, sha)
    assert state == "failure" and "could not fetch" in words
    assert status(world, served) == ("success", "The preview is ready") and world.answers(id)

    world.faults.heal()
    world.until(lambda: status(world, sha) == ("success", "The preview is ready"), 700)


@pytest.mark.parametrize("cause", ["git", "404"])
def test_a_preview_whose_branch_cannot_be_listed_says_so_and_fails_no_commit(world, cause):
    id = staging(world)

    def error():
        return summarize(world.preview(id), world.store.head_of(world.preview(id))).error

    world.github.hidden = cause == "404"
    world.faults.active.append(Fault("git.list", "for ever"))
    world.wait(900)
    assert "could not list" in (error() or "") and world.answers(id)
    assert status(world, world.preview(id).spec.sha)[0] == "success"

    world.github.hidden = False
    world.faults.heal()
    world.until(lambda: error() is None, 700)


@pytest.mark.parametrize("limit", ["previews", "branch_previews"])
@pytest.mark.parametrize("rule", ["report", "fail"])
def test_a_limit_lets_no_untried_commit_pass(world, limit, rule):
    staging(world, replace(RULES, on_data_loss=rule), **{limit: 1})
    assert status(world, push(world, "release/1", migrations=("init", DROP)))[0] == "failure"


@pytest.mark.parametrize("why", ["previews", "branch_previews", "no file"])
def test_only_so_many_branches_are_told_that_they_get_no_preview(world, why):
    id = staging(world, **({} if why == "no file" else {why: 1}))
    delete(world)
    push(world, "release/0")
    config = None if why == "no file" else RULES
    for number in range(1, 61):
        head = world.commits.add(world.github.default, config=config)
        world.github.branches[f"release/{number}"] = head
    push(world, "main", config=replace(RULES, branches=("release/*", "staging")))
    world.wait(60)
    told = [e for e in world.github.branch_statuses.values() if "ot deployed" in e["description"]]
    assert len(told) == 50

    push(world, settle=False, config=config)
    world.wait(60)
    assert not world.preview(id).spec.closed_at


def test_a_wildcard_gives_no_bots_branch_a_trusted_preview(world):
    staging(world, Config(branches=("**", "!main")))
    push(world, "dependabot/npm_and_yarn/left-pad-2")
    push(world, "renovate/left-pad-2.x")
    world.wait(600)
    assert [each.branch for each in world.store.previews.all()] == ["staging"]
