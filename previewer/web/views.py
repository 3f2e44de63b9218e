"""Records as the API shows them. These field names are public, and make its OpenAPI schemas."""

from collections.abc import Sequence
from typing import Literal, cast

from typing_extensions import TypedDict

from previewer.deploy.plan import process_urls
from previewer.lifecycle.context import Context
from previewer.lifecycle.idleness import expires_at
from previewer.model import (
    Checkpoint,
    Command,
    CommandKind,
    Deploy,
    Preview,
    Reason,
    Rewind,
    Risk,
    Source,
    State,
    StepResult,
    Token,
)

PLAIN_TEXT = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}


class DeployView(TypedDict):
    id: str
    sha: str
    status: str
    steps: list[StepResult]
    error: str | None
    checkpoint: str | None
    rewind: Rewind | None
    base: str | None
    risks: list[Risk]
    ignored: list[str]
    created_at: str
    finished_at: str | None


class PreviewView(TypedDict):
    name: str
    url: str
    urls: dict[str, str]
    state: State
    sha: str | None
    wanted_sha: str | None
    settled: bool
    unapproved_sha: str | None
    isolated: bool
    blocked: Sequence[str]
    runtime: str | None
    node: str | None
    available: bool
    error: str | None
    notice: str | None
    restored: str | None
    source: Source
    repository: str | None
    pull_request: int | None
    created_at: str
    kept: bool
    expires_at: str | None
    deploy: DeployView | None


class BasesView(TypedDict):
    builder: str
    repository: str | None
    isolated: bool
    shas: list[str]
    building: str | None
    error: str | None


class CheckpointView(TypedDict):
    name: str
    sha: str
    created_at: str
    reason: Reason


class CommandView(TypedDict):
    id: str
    preview: str
    kind: CommandKind
    name: str | None
    status: str
    error: str | None
    deploy_id: str | None


class EgressView(TypedDict):
    allow: Sequence[str]
    during_steps: list[str]
    overridden: bool
    blocked: Sequence[str]


class SecretView(TypedDict):
    name: str
    set_at: str


class KeysView(TypedDict):
    name: str
    host_key: str
    private_key: str


class TriggerView(TypedDict):
    preview: str | None
    command: str | None
    skipped: str | None


class TokenView(TypedDict):
    id: str
    kind: str
    owner: str
    preview: str | None
    created_at: str
    expires_at: str


class ShareView(TokenView):
    url: str
    token: str


class MemberView(TypedDict):
    name: str
    address: str
    state: Literal["up", "draining", "unreachable"]
    runtime: str | None
    machines: int


class CallerView(TypedDict):
    name: str


def show_preview(context: Context, preview: Preview) -> PreviewView:
    settings, store, release = context.settings, context.store, preview.release
    pull = store.pull_requests.get(preview.pull_request_id) if preview.pull_request_id else None
    deploy = store.deploys.last(preview_id=preview.id)
    visited_at = context.traffic.last_activity(preview.id) or preview.active_at
    active_at = max(preview.active_at, visited_at)
    expiry = expires_at(preview.model_copy(update={"active_at": active_at}), settings.limits)
    placement = store.placements.last(id=preview.id)
    member = store.members.last(id=placement.member_id) if placement else None
    return PreviewView(
        name=preview.name,
        url=settings.preview_url(preview.name, preview.isolated),
        urls=process_urls(settings, preview, release.project) if release else {},
        state=preview.state,
        sha=release.sha if release else None,
        wanted_sha=preview.wanted_sha,
        settled=preview.wanted_sha == preview.settled_sha,
        unapproved_sha=pull.head_sha if pull and pull.awaits_approval else None,
        isolated=preview.isolated,
        blocked=preview.blocked,
        runtime=preview.runtime,
        node=member.name if member else None,
        available=preview.unavailable_since is None,
        error=(pull.refusal if pull and pull.refusal_is_fault else None) or preview.error,
        notice=preview.notice,
        restored=preview.restored,
        source=preview.source,
        repository=store.repositories.get(pull.repository_id).full_name if pull else None,
        pull_request=preview.number,
        created_at=preview.created_at.isoformat(),
        kept=preview.kept,
        expires_at=expiry.isoformat() if expiry else None,
        deploy=show_deploy(deploy) if deploy else None,
    )


def show_bases(context: Context, builder: Preview) -> BasesView:
    repository = context.store.repository_of(builder.origin)
    bases = context.store.bases.all(origin=builder.origin, isolated=builder.isolated)
    return BasesView(
        builder=builder.name,
        repository=repository.full_name if repository else None,
        isolated=builder.isolated,
        shas=[each.release.sha for each in reversed(bases)],
        building=builder.wanted_sha if builder.wanted_sha != builder.settled_sha else None,
        error=builder.error,
    )


def show_deploy(deploy: Deploy) -> DeployView:
    return cast(DeployView, deploy.model_dump(mode="json", include=set(DeployView.__annotations__)))


def show_checkpoint(checkpoint: Checkpoint) -> CheckpointView:
    return CheckpointView(
        name=checkpoint.name,
        sha=checkpoint.release.sha,
        created_at=checkpoint.created_at.isoformat(),
        reason=checkpoint.reason,
    )


def show_command(context: Context, command: Command) -> CommandView:
    fields = command.model_dump(mode="json", include=set(CommandView.__annotations__))
    name = context.store.previews.get(command.preview_id).name
    return cast(CommandView, {"preview": name, **fields})


def show_token(context: Context, token: Token) -> TokenView:
    return TokenView(
        id=token.id,
        kind=token.kind,
        owner=token.owner.partition(" ")[0],
        preview=context.store.previews.get(token.preview_id).name if token.preview_id else None,
        created_at=token.created_at.isoformat(),
        expires_at=token.expires_at.isoformat(),
    )
