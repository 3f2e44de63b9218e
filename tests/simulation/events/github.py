"""What happens on GitHub, and what people and workflows ask of a pull request."""

from dataclasses import replace
from datetime import timedelta

from previewer.server.model import now
from tests.simulation.events.drawing import HOSTS, event, new_commit, pick
from tests.simulation.github import COLLEAGUE, ID, MAINTAINER, NAME, STRANGER, Pull
from tests.simulation.source import Config


@event(5)
def open_pull(world, random):
    github, kind = world.github, random.choice(("team", "team", "fork", "fork", "bot"))
    if len(github.pulls) < 4:
        head = new_commit(world, random, github.default, by_fork=kind == "fork")
        pull = github.pulls[len(github.pulls) + 1] = Pull(len(github.pulls) + 1, kind, head)
        announce(world, random, pull, "opened")
        return f"#{pull.number} by {kind}: {head}"
    return None


@event(12)
def push(world, random):
    if pull := pick(random, [each for each in world.github.pulls.values() if each.open]):
        pull.head = new_commit(world, random, pull.head)
        announce(world, random, pull, "synchronize")
        return f"to #{pull.number}: {pull.head}"
    return None


@event(4)
def close_or_reopen(world, random):
    if pull := pick(random, list(world.github.pulls.values())):
        pull.open, pull.was_closed = not pull.open, True
        announce(world, random, pull, "reopened" if pull.open else "closed")
        return f"#{pull.number}, open: {pull.open}"
    return None


@event(1)
def toggle_draft(world, random):
    if pull := pick(random, list(world.github.pulls.values())):
        pull.draft = not pull.draft
        announce(world, random, pull, "converted_to_draft")
        return f"#{pull.number}, draft: {pull.draft}"
    return None


@event(5)
def change_rules(world, random):
    github = world.github
    key, values = random.choice(
        (
            *[("allow", HOSTS)] * 3,
            ("forks", ("approve", "auto", "never")),
            ("bots", ("isolated", "trusted", "never")),
            ("access", (None, "public", "collaborators")),
            ("on_data_loss", ("report", "fail")),
            ("broken", (True, False)),
        )
    )
    config = replace(
        github.default.config or Config(), **{"broken": False, key: random.choice(values)}
    )
    config = None if random.random() < 0.05 else config
    github.default = world.commits.add(github.default, config=config)
    world.invariants.bots_were_trusted |= bool(config and config.bots == "trusted")
    world.leaks.branch_said_public |= bool(config and config.access == "public")
    send(world, random, github.announce("push", ref="refs/heads/main"))
    return config


@event(3)
def toggle_visibility(world, random):
    world.github.private = not world.github.private
    world.invariants.on_visibility(world.github.private)
    send(world, random, world.github.announce("repository", action="edited"))
    return f"private: {world.github.private}"


@event(2)
def lose_access(world, random):
    """GitHub answers with 404, also about the pull request whose webhook then comes."""
    world.github.hidden = True
    if pull := pick(random, list(world.github.pulls.values())):
        announce(world, random, pull, "edited")
    return "until it is healed"


@event(1)
def toggle_permission(world, random):
    world.github.writers ^= {COLLEAGUE}
    return sorted(world.github.writers)


@event(3)
def redeliver(world, random):
    if webhook := pick(random, world.github.webhooks):
        world.deliver(webhook)
        return webhook[:2]
    return None


@event(4)
def approve(world, random):
    if pull := pick(random, [each for each in world.github.pulls.values() if each.kind == "fork"]):
        sha = (pull.head if random.random() < 0.85 else pull.head.parent).sha
        if (login := MAINTAINER if random.random() < 0.85 else STRANGER) == MAINTAINER:
            world.invariants.approved.add(sha)
        return comment_on(world, random, pull, login, f"/preview deploy {sha}")
    return None


@event(1)
def approve_at_the_api(world, random):
    if record := pick(random, world.store.pull_requests.all(provenance="fork")):
        world.invariants.approved.add(sha := record.head_sha)
        world.ask(
            lambda server: server.pulls.approve(world.store.pull_requests.get(record.id), sha)
        )
        return f"#{record.number}: {sha}"
    return None


@event(1)
def run_action(world, random):
    """A job has its pull request read, and asks for a deploy unless one is coming."""
    if not (pull := pick(random, list(world.github.pulls.values()))):
        return None

    def request(server):
        server.pulls.reread(world.store.repositories.get(str(ID)).id, pull.number)
        world.scheduler.pause(2)
        server.service.submit(f"{NAME}#{pull.number}", "deploy")

    world.ask(request)
    return f"#{pull.number}"


@event(2)
def slash_command(world, random):
    if pull := pick(random, list(world.github.pulls.values())):
        verb = random.choice(
            ("deploy", "reset", "keep", "destroy", "checkpoint a", "restore a", "help")
        )
        if (login := MAINTAINER if random.random() < 0.85 else STRANGER) == MAINTAINER:
            if verb == "destroy":
                world.writes.may_remove.add(name_of(pull))
            # When the server will hear of it is not known. `keep` restores an expired preview.
            if verb in ("restore a", "keep"):
                world.invariants.restores_by_comment.add(name_of(pull))
        return comment_on(world, random, pull, login, f"/preview {verb}")
    return None


@event(2)
def accept_loss(world, random):
    if pull := pick(random, list(world.github.pulls.values())):
        if (login := random.choice((MAINTAINER, STRANGER))) == MAINTAINER:
            world.invariants.accepted_losses.add(pull.number)
        return comment_on(world, random, pull, login, f"/preview accept-loss {pull.head.sha}")
    return None


@event(1)
def edit_comment(world, random):
    """Someone else may edit a maintainer's comment, so it permits nothing."""
    if pull := pick(random, list(world.github.pulls.values())):
        comment = world.github.comment(pull, MAINTAINER, "Looks good.")
        comment.update(body="/preview destroy", updated_at=now() + timedelta(seconds=1))
        _announce_comment(world, random, pull, comment, "edited")
        return f"#{pull.number}"
    return None


def announce(world, random, pull, action):
    pull.updated_at = now()
    send(world, random, world.github.announce("pull_request", action=action, number=pull.number))


def name_of(pull):
    return f"{NAME.partition('/')[2]}-pr-{pull.number}"


def comment_on(world, random, pull, login, body):
    comment = world.github.comment(pull, login, body)
    if login == MAINTAINER:
        world.invariants.commented.append((pull, comment["id"], world.process))
    _announce_comment(world, random, pull, comment, "created")
    return f"#{pull.number} {login}: {body}"


def _announce_comment(world, random, pull, comment, action):
    issue = {"number": pull.number, "pull_request": {}}
    webhook = world.github.announce("issue_comment", action=action, issue=issue, comment=comment)
    send(world, random, webhook)


def send(world, random, webhook):
    """Most arrive at once. Some are late, and some are lost."""
    if (roll := random.random()) < 0.92:
        delay = random.expovariate(0.1) if roll < 0.1 else 0
        world.scheduler.call_at(world.scheduler.now + delay, lambda: world.deliver(webhook))
