"""What people ask of previews. Each ask is checked at once, and stored for the worker to do."""

from typing import IO

from previewer.errors import Conflict, Invalid
from previewer.lifecycle import bases, commands
from previewer.lifecycle.context import Context
from previewer.lifecycle.decide import DEPLOYING_COMMANDS
from previewer.model import EMPTY_ORIGIN, Command, CommandKind, Preview, State, now
from previewer.source.commit import read_commit

EMPTY_PROJECT = "# The URL leads to whatever listens on this port.\nprocesses.web.port = 8000\n"


def deploy_upload(
    context: Context,
    name: str,
    origin: str,
    sha: str,
    default_sha: str | None,
    pack: IO[bytes],
    *,
    isolated: bool,
) -> Command:
    mirror, previews = context.mirrors[origin], context.previews
    mirror.receive(pack)
    for commit in filter(None, (sha, default_sha)):
        if not mirror.has(commit):
            raise Invalid(f"The upload does not hold the commit {commit}.", "Use `previewer up`.")
    if default_sha:
        mirror.set_default(default_sha)
    read_commit(mirror, sha, context.settings.limits, isolated=isolated)
    with context.store.transaction():
        preview = context.store.previews.last(name=name, removed_at=None)
        if preview is None:
            preview = previews.create(name, "upload", origin, sha, isolated=isolated)
        elif preview.source == "pull_request":
            raise Conflict(f"{name} is a pull request's preview.", "Choose another --name.")
        elif preview.isolated != isolated:
            raise Conflict(
                f"{name} is {'isolated' if preview.isolated else 'trusted'}, and stays so.",
                "Choose another --name, or remove it first.",
            )
        commands.check(context, preview, "deploy", "")
        command = previews.command(
            previews.want(preview.id, origin=origin, wanted_sha=sha), "deploy"
        )
    bases.follow_default(context, origin, preview.isolated)
    return command


def create_empty(context: Context, name: str, *, isolated: bool) -> Command:
    sha = context.mirrors[EMPTY_ORIGIN].add_empty(EMPTY_PROJECT)
    with context.store.transaction():
        preview = context.previews.create(name, "empty", EMPTY_ORIGIN, sha, isolated=isolated)
        return context.previews.command(preview, "deploy")


def submit(context: Context, reference: str, kind: CommandKind, name: str | None = None) -> Command:
    with context.store.transaction():
        revived = _revive(context, reference) if kind in DEPLOYING_COMMANDS else None
        preview = revived or context.previews.find(reference)
        name = name and name.strip().lower()
        if kind == "wake" and preview.state is State.EXPIRED:
            kind = "deploy"
        commands.check(context, preview, kind, name or "")
        return context.previews.command(preview, kind, name)


def keep(context: Context, preview: Preview, kept: bool) -> Command | None:
    """Returns the command that brings it back, if it has expired."""
    with context.store.transaction():
        revived = (
            submit(context, preview.name, "wake")
            if kept and preview.state is State.EXPIRED
            else None
        )
        context.previews.want(preview.id, kept=kept, active_at=now())
        return revived


def _revive(context: Context, reference: str) -> Preview | None:
    """A new preview for an open pull request whose preview a person removed."""
    if "#" not in reference:
        return None
    pull = context.store.pull_requests.last(id=context.previews.find_pull_request(reference))
    if pull is None or not pull.open or context.previews.of_pull_request(pull.id):
        return None
    if pull.refusal or pull.dismissed_sha != pull.head_sha:
        reason = pull.refusal or "It has not asked for one."
        raise Conflict(f"{reference} has no preview.", reason)
    return context.previews.create_for(pull)
