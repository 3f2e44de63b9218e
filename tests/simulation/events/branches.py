"""Pushes to branches, their deletion, and the patterns that give them previews."""

from dataclasses import replace

from tests.simulation.events.drawing import event, new_commit, pick
from tests.simulation.events.github import send
from tests.simulation.source import Config

NAMES = ("release/1", "release/1", "release/2", "pr-1", "topic")
PATTERNS = ((), ("main",), ("release/*",), ("main", "release/*", "pr-1"), ("**", "!topic"))


@event(7)
def push_branch(world, random):
    """A new branch and a force-push start from the default branch."""
    github, name = world.github, random.choice(NAMES)
    parent = github.branches.get(name, github.default) if random.random() < 0.8 else github.default
    github.branches[name] = head = new_commit(world, random, parent)
    _announce(world, random, name)
    return f"to {name}: {head}"


@event(1)
def branch_off_a_pull_request(world, random):
    """One commit is then the head of both."""
    if pull := pick(random, [each for each in world.github.pulls.values() if each.kind == "team"]):
        world.github.branches[name := random.choice(NAMES)] = pull.head
        _announce(world, random, name)
        return f"{name} at #{pull.number}"
    return None


@event(3)
def delete_branch(world, random):
    if name := pick(random, list(world.github.branches)):
        del world.github.branches[name]
        world.github.deleted.add(name)
        _announce(world, random, name)
    return name


@event(2)
def change_patterns(world, random):
    github, patterns = world.github, random.choice(PATTERNS)
    config = replace(github.default.config or Config(), broken=False, branches=patterns)
    github.default = world.commits.add(github.default, config=config)
    _announce(world, random, "main")
    return patterns


def _announce(world, random, name):
    send(world, random, world.github.announce("push", ref=f"refs/heads/{name}"))
