"""A branch's preview keeps its data, and each commit is told its own outcome."""

from dataclasses import replace

import pytest

from tests.simulation.faults import Fault
from tests.simulation.source import DROP, Config

RULES = Config(branches=("staging", "release/*"))


def push(world, name="staging", **changes):
    github = world.github
    head = world.commits.add(github.heads.get(name, github.default), **changes)
    if name == "main":
        github.default = head
    else:
        github.branches[name] = head
    world.deliver(github.announce("push", ref=f"refs/heads/{name}"))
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
    assert "limit of 1 previews of branches" in status(world, sha)[1]
    delete(world)
    world.settle()
    assert status(world, sha) == ("success", "The preview is ready")


def test_nothing_is_left_of_a_deleted_branch_in_the_end(world):
    staging(world)
    delete(world)
    for days in (15, 31, 1):
        world.pass_days(days)
    assert not (world.store.previews.count() or world.store.branches.count())
