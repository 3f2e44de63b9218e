"""Records as the API shows them. These field names are public, and make its OpenAPI schemas."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, cast

from typing_extensions import TypedDict

from previewer.config.settings import Settings
from previewer.deploy.plan import process_urls
from previewer.lifecycle import egress
from previewer.lifecycle.context import Context
from previewer.lifecycle.idleness import expires_at
from previewer.machines.fleet.fleet import Fleet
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
from previewer.previews.gates import Gates
from previewer.store import Store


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


class Views:
    """The only part of the web layer that reads a preview's state."""

    def __init__(self, settings: Settings, store: Store, gates: Gates) -> None:
        self._settings = settings
        self._store = store
        self._gates = gates

    def preview(self, preview: Preview) -> PreviewView:
        settings, store, release = self._settings, self._store, preview.release
        pull = store.pull_requests.get(preview.pull_request_id) if preview.pull_request_id else None
        deploy = store.deploys.last(preview_id=preview.id)
        visited_at = self._gates.last_activity(preview.id) or preview.active_at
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
            deploy=self.deploy(deploy) if deploy else None,
        )

    def bases(self, builder: Preview) -> BasesView:
        repository = self._store.repository_of(builder.origin)
        bases = self._store.bases.all(origin=builder.origin, isolated=builder.isolated)
        return BasesView(
            builder=builder.name,
            repository=repository.full_name if repository else None,
            isolated=builder.isolated,
            shas=[each.release.sha for each in reversed(bases)],
            building=builder.wanted_sha if builder.wanted_sha != builder.settled_sha else None,
            error=builder.error,
        )

    def deploy(self, deploy: Deploy) -> DeployView:
        return cast(
            DeployView, deploy.model_dump(mode="json", include=set(DeployView.__annotations__))
        )

    def checkpoint(self, checkpoint: Checkpoint) -> CheckpointView:
        return CheckpointView(
            name=checkpoint.name,
            sha=checkpoint.release.sha,
            created_at=checkpoint.created_at.isoformat(),
            reason=checkpoint.reason,
        )

    def command(self, command: Command) -> CommandView:
        fields = command.model_dump(mode="json", include=set(CommandView.__annotations__))
        name = self._store.previews.get(command.preview_id).name
        return cast(CommandView, {"preview": name, **fields})

    def token(self, token: Token) -> TokenView:
        return TokenView(
            id=token.id,
            kind=token.kind,
            owner=token.owner.partition(" ")[0],
            preview=self._store.previews.get(token.preview_id).name if token.preview_id else None,
            created_at=token.created_at.isoformat(),
            expires_at=token.expires_at.isoformat(),
        )

    def builders(self) -> list[BasesView]:
        return [self.bases(b) for b in self._store.previews.all(source="base", removed_at=None)]

    def members(self, fleet: Fleet) -> list[MemberView]:
        return [
            MemberView(
                name=each.member.name,
                address=each.member.address,
                state=("draining" if each.member.draining else "up")
                if each.is_up and each.info
                else "unreachable",
                runtime=each.info.runtime if each.info else None,
                machines=self._store.placements.count(member_id=each.member.id),
            )
            for each in fleet.members.all()
        ]

    def is_torn_down(self, preview: Preview) -> bool:
        return self._store.previews.get(preview.id).torn_down


def show_egress(context: Context, preview: Preview) -> EgressView:
    """It asks the node."""
    project = preview.release.project if preview.release else None
    always, machine = egress.allowed(preview, project), context.node.machine(preview.id)
    in_steps = egress.allowed_in_steps(context, preview, project)
    return EgressView(
        allow=always,
        during_steps=sorted(set(in_steps) - set(always)),
        overridden=preview.egress is not None,
        blocked=(egress.note_blocked(context, preview, machine) if machine else preview).blocked,
    )


def count_by_state(previews: Sequence[Preview]) -> dict[State, int]:
    counts = Counter(each.state for each in previews)
    return {state: counts[state] for state in State}


def processes_of(preview: Preview) -> list[str]:
    """Those that previewer runs, and so has the output of."""
    processes = preview.release.project.processes if preview.release else {}
    return [name for name, each in processes.items() if each.run]


def landing_path(preview: Preview) -> str:
    return preview.release.project.preview.open if preview.release else "/"


def note_of(preview: Preview) -> str | None:
    return preview.release.project.preview.note if preview.release else None
