"""Previews that come from no pull request: uploads and sandboxes."""

from previewer.model import ADMIN_UPLOADER, EMPTY_ORIGIN, upload_origin
from previewer.previews.uploads import Upload
from tests.simulation.events.drawing import HOSTS, event, new_commit
from tests.simulation.github import COLLEAGUE, ID, MAINTAINER, ORIGIN


@event(2)
def upload(world, random):
    commit = new_commit(world, random, world.commits.add(None))
    name = random.choice(("upload", "upload", "shop-pr-1-copy"))
    sent = Upload(name, "upload-1", commit.sha, commit.parent.sha)
    # A copy's name says whose code it runs, so an upload only ever tries to replace one.
    if name == "upload" or world.store.previews.count(name=name, removed_at=None):
        world.ask(lambda server: server.uploads.take(sent, commit))
    return name, commit


@event(3)
def upload_a_checkout(world, random):
    """Of the served repository. A limited token sends no default branch, and brings its hosts."""
    name = random.choice((MAINTAINER, COLLEAGUE))
    login = random.choice((name, name, name, ADMIN_UPLOADER))
    if not (world.store.repository_of(ORIGIN) and login in (*world.github.writers, ADMIN_UPLOADER)):
        return None
    commit, hosts = new_commit(world, random, world.github.default), random.choice((None, *HOSTS))
    sent = Upload(
        name,
        upload_origin(str(ID), login),
        commit.sha,
        commit.parent.sha if hosts is None else None,
        isolated=random.random() < 0.25,
        secrets=random.random() < 0.5,
        egress=hosts,
    )
    world.invariants.overrides[ORIGIN].add(hosts)
    if sent.secrets:
        world.secrets.asked_for_by.add(name)
    world.ask(lambda server: server.uploads.take(sent, commit))
    return sent, commit


@event(2)
def new_sandbox(world, random):
    name, isolated, hosts = (
        random.choice(("box", "crate")),
        random.random() < 0.5,
        random.choice(HOSTS),
    )
    world.invariants.overrides[EMPTY_ORIGIN].add(hosts)
    world.ask(lambda server: server.service.create_empty(name, isolated=isolated, egress=hosts))
    return name, isolated, hosts
