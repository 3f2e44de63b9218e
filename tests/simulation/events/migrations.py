"""A developer at work on migrations, on a preview in which a reviewer has left data."""

from dataclasses import replace

from tests.simulation.events.drawing import event, pick
from tests.simulation.events.github import announce, comment_on, name_of, send
from tests.simulation.faults import Fault
from tests.simulation.github import ID, MAINTAINER, ORIGIN
from tests.simulation.rest import check_gate
from tests.simulation.source import DROP, LEAF, NAMED, Config

DEPLOY_SECONDS = 12


@event(2)
def edit_a_migration_often(world, random):
    if not (pull := _reviewed(world, random)):
        return None
    for _ in range(edits := random.choice((2, 12, 14))):
        _push(world, random, pull, _edited(world, pull))
    return f"of #{pull.number}, {edits} times"


@event(2)
def edit_a_migration_and_redeploy(world, random):
    """The push's own build fails, so it is the redeploy that meets the edit."""
    if not (pull := _reviewed(world, random)):
        return None
    preview = _preview_of(world, pull)
    world.faults.active.append(Fault("guest.step", "once", preview.id, definite=True))
    _push(world, random, pull, _edited(world, pull))
    world.ask(lambda server: world.forecasts.submit(server, preview, "redeploy"))
    return f"#{pull.number}"


@event(2)
def lose_data_and_restore(world, random):
    """With the command that the comment then suggests."""
    if not (pull := _reviewed(world, random)) or DROP in pull.head.migrations:
        return None
    gated = _is_gated(world)
    _push(world, random, pull, (*pull.head.migrations, DROP))
    world.invariants.restores_by_comment.add(name_of(pull))
    restore = f"/preview restore before-{pull.head.sha[:7]}"
    said = comment_on(world, random, pull, MAINTAINER, restore)
    _wait(world, DEPLOY_SECONDS)
    # A commit that the repository's rules give no preview is skipped.
    if gated and not world.store.head_of(_preview_of(world, pull)).refusal:
        check_gate(world, pull)
    return said


@event(3)
def migrate_on_both_sides(world, random):
    """The default branch gains a migration or loses its last, and so may a pull request."""
    github = world.github

    def changed(commit):
        if len(commit.migrations) > 1 and random.random() < 0.3:
            return commit.migrations[:-1]
        kind = random.choice((LEAF, LEAF, LEAF, NAMED, "change "))
        return (*commit.migrations, f"{kind}{len(world.commits)}")

    if pull := pick(random, [each for each in github.pulls.values() if each.open]):
        _push(world, random, pull, changed(pull.head))
    github.default = world.commits.add(github.default, migrations=changed(github.default))
    send(world, random, github.announce("push", ref="refs/heads/main"))
    return github.default.migrations, pull and (pull.number, pull.head.migrations)


@event(1)
def renew_dump(world, random):
    world.renew_dump()
    return world.dump and world.dump.name


def _is_gated(world):
    """Whether the server has read that a loss of data is to fail the check."""
    branch = world.store.default_branches.last(id=ORIGIN)
    return bool(branch and branch.project and branch.project.preview.on_data_loss == "fail")


def _reviewed(world, random):
    pulls = [each for each in world.github.pulls.values() if each.open and each.kind != "fork"]
    pull = pick(random, pulls)
    if not (pull and world.process.alive and (preview := _preview_of(world, pull))):
        return None
    world.visit(preview.id)
    _wait(world, 2)
    return pull


def _preview_of(world, pull):
    return world.store.previews.last(pull_request_id=f"{ID}#{pull.number}")


def _edited(world, pull):
    return (*pull.head.migrations[:-1], f"edit {len(world.commits)}")


def _push(world, random, pull, migrations):
    config = replace(pull.head.config or Config(), broken=False, check="check")
    pull.head = world.commits.add(pull.head, config=config, migrations=migrations, step_seconds=0.5)
    announce(world, random, pull, "synchronize")
    _wait(world, DEPLOY_SECONDS)


def _wait(world, seconds):
    world.scheduler.last_event = world.scheduler.now
    world.scheduler.run_for(seconds)
