"""What people ask of previews. Each ask is checked at once, and stored for the worker to do."""

from typing import IO

from previewer.config.project import FILE_NAME
from previewer.errors import Conflict, Invalid
from previewer.lifecycle.context import Context
from previewer.lifecycle.deploying import check_limits
from previewer.model import Command, Preview


def deploy_upload(context: Context, name: str, origin: str, sha: str, pack: IO[bytes]) -> Command:
    mirror, previews = context.mirrors[origin], context.previews
    mirror.receive(pack)
    if not mirror.has(sha):
        raise Invalid(f"The upload does not hold the commit {sha}.", "Use `previewer up`.")
    if (project := mirror.project(sha)) is None:
        raise Invalid(
            f"The commit {sha[:7]} has no {FILE_NAME} at its root.",
            "Write one and commit it: only what is committed is previewed.",
        )
    check_limits(project, context.settings.limits)
    with context.store.transaction():
        preview = context.store.previews.last(name=name, removed_at=None)
        if preview is None:
            preview = previews.create(name, "upload", origin, sha)
        elif preview.source != "upload":
            raise Conflict(f"{name} is not a preview of a checkout.", "Choose another --name.")
        return previews.command(previews.want(preview.id, origin=origin, wanted_sha=sha), "deploy")


def redeploy(context: Context, reference: str) -> Command:
    with context.store.transaction():
        preview = _revive(context, reference) or context.previews.find(reference)
        return context.previews.command(preview, "redeploy")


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
