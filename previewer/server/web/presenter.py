"""The records that several of the API's files show. Any other is beside its routes.

The names of these types and of their fields are public: they make the OpenAPI schemas.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import cast

from typing_extensions import TypedDict

from previewer.common.config.settings import Settings
from previewer.server import policy
from previewer.server.deploy.plan import process_urls
from previewer.server.machines.gates import Gates
from previewer.server.model import (
    ADMIN_UPLOADER,
    Command,
    CommandKind,
    Deploy,
    Fate,
    MergeCheck,
    MergeStatus,
    Preview,
    Rewind,
    Risk,
    Source,
    StepResult,
    Token,
    TokenLimits,
    uploader_of,
)
from previewer.server.policy.callbacks import callback_path
from previewer.server.previews.fates import describe
from previewer.server.previews.idleness import expires_at
from previewer.server.previews.link_paths import LinkPaths
from previewer.server.previews.merge_summary import describe_merge
from previewer.server.previews.ownership import why_lost
from previewer.server.previews.retention import data_ends_at, wait_of
from previewer.server.previews.summary import State, summarize
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of


class DeployJson(TypedDict):
    id: str
    sha: str
    status: str
    steps: list[StepResult]
    error: str | None
    checkpoint: str | None
    rewind: Rewind | None
    # What it did to the data, if it succeeded.
    fate: Fate | None
    base: str | None
    risks: list[Risk]
    ignored: list[str]
    created_at: str
    finished_at: str | None


class UploadJson(TypedDict):
    repository: str
    # A code host's login. None for the admin.
    owner: str | None
    secrets: bool


class BranchJson(TypedDict):
    repository: str
    name: str


class MakingTokenJson(TypedDict):
    id: str
    # The token's name, as the audit trail gives it.
    name: str | None
    # Why the token has lost the preview, if it has.
    lost: str | None


class MergeJson(TypedDict):
    status: MergeStatus
    summary: str
    # The pull request's commit, and the default branch's. The latter is None while it is pending.
    sha: str
    onto: str | None
    # The first 20 paths that git cannot merge.
    conflicts: Sequence[str]
    error: str | None
    # Why a failure says nothing about the pull request, if it does not.
    inconclusive: str | None


class PreviewJson(TypedDict):
    name: str
    url: str
    # The URL, with the path at which reviewers should begin.
    link: str
    urls: dict[str, str]
    # What to register with an OAuth provider. None if it is isolated.
    oauth_callback: str | None
    state: State
    sha: str | None
    wanted_sha: str | None
    settled: bool
    unapproved_sha: str | None
    isolated: bool
    # Why strangers may not open it, as a value and in words. None if they may.
    private: policy.PrivacyReason | None
    private_because: str | None
    blocked: Sequence[str]
    runtime: str | None
    node: str | None
    available: bool
    error: str | None
    notice: str | None
    masking: str | None
    certificate_error: str | None
    subdomains: bool
    restored: str | None
    source: Source
    repository: str | None
    pull_request: int | None
    branch: BranchJson | None
    upload: UploadJson | None
    # The limited token that made it.
    token: MakingTokenJson | None
    # Each process that previewer runs, with its schedule if it has one.
    processes: dict[str, str | None]
    services: Sequence[str]
    created_at: str
    kept: bool
    expires_at: str | None
    closed_at: str | None
    # When the data of a closed or expired preview is deleted.
    data_until: str | None
    # That time, or for a preview that has yet to expire, when it will come if nobody uses it.
    deletes_at: str | None
    # The checkpoint that holds its data, while no machine does.
    data_in: str | None
    deploy: DeployJson | None
    # Its migrations on top of the default branch's. None unless both sides have new ones.
    merge: MergeJson | None


class CommandJson(TypedDict):
    id: str
    # Whose command it is. One of the two is set.
    preview: str | None
    builder: str | None
    kind: CommandKind
    name: str | None
    status: str
    error: str | None
    deploy_id: str | None
    # What it did to the data, as a value and in words.
    fate: Fate | None
    outcome: str | None


class TokenJson(TypedDict):
    id: str
    kind: str
    owner: str
    preview: str | None
    created_at: str
    expires_at: str
    limits: TokenLimits | None


class Presenter:
    """The conversion of stored records to the API's JSON."""

    def __init__(
        self, settings: Settings, store: Store, gates: Gates, link_paths: LinkPaths
    ) -> None:
        self._link_paths = link_paths
        self._settings = settings
        self._store = store
        self._gates = gates

    def preview(self, preview: Preview) -> PreviewJson:
        settings, store, status = self._settings, self._store, preview.status
        head, repository = store.head_of(preview), store.repository_of(preview.origin)
        summary, deploy = summarize(preview, head), store.deploys.last(owner_id=preview.id)
        serving = summary.serving
        expiry = expires_at(preview, settings.limits, self._gates.last_activity(preview.id))
        merge = store.merge_check_of(preview, head) if head and head.open else None
        return PreviewJson(
            name=preview.name,
            url=(url := settings.preview_url(preview.name, preview.isolated)),
            link=url + self._link_paths.path(preview),
            urls=process_urls(settings, preview, serving.project) if serving else {},
            oauth_callback=self._oauth_callback(preview),
            state=summary.state,
            sha=serving.sha if serving else None,
            wanted_sha=preview.spec.sha,
            settled=summary.settled,
            unapproved_sha=summary.unapproved_sha,
            isolated=preview.isolated,
            private=(private := privacy_of(settings, store, preview).reason),
            private_because=private and policy.because(private),
            blocked=status.blocked,
            runtime=status.runtime,
            node=self._node_of(preview),
            available=summary.available,
            error=summary.error,
            notice=summary.notice,
            masking=preview.status.masking,
            certificate_error=status.certificate_error if serving else None,
            subdomains=preview.has_tenants,
            restored=status.restored if status.release else None,
            source=preview.source,
            repository=repository.full_name if repository and preview.number else None,
            pull_request=preview.number,
            branch=BranchJson(repository=repository.full_name, name=preview.branch)
            if repository and preview.branch
            else None,
            upload=self.upload(preview),
            token=_making_token(preview),
            processes={name: each.schedule for name, each in preview.processes.items()},
            services=serving.project.machine.service_names if serving else (),
            created_at=preview.created_at.isoformat(),
            kept=preview.spec.pinned,
            expires_at=_iso(expiry),
            closed_at=_iso(preview.spec.closed_at),
            data_until=_iso(until := data_ends_at(preview, settings.limits)),
            deletes_at=_iso(expiry + wait_of(preview, settings.limits) if expiry else until),
            data_in=status.fallback,
            deploy=self.deploy(deploy) if deploy else None,
            merge=_merge(merge) if merge else None,
        )

    def deploy(self, deploy: Deploy) -> DeployJson:
        fields = deploy.model_dump(mode="json", include=set(DeployJson.__annotations__))
        return cast(DeployJson, fields if deploy.status == "succeeded" else fields | {"fate": None})

    def command(self, command: Command) -> CommandJson:
        fields = command.model_dump(mode="json", include=set(CommandJson.__annotations__))
        owner = self._store.workload(command.owner_id)
        whose = {"preview" if isinstance(owner, Preview) else "builder": owner.name}
        outcome = describe(command.fate, done=True) if command.fate else None
        return cast(
            CommandJson, {"preview": None, "builder": None, **whose, "outcome": outcome, **fields}
        )

    def token(self, token: Token) -> TokenJson:
        return TokenJson(
            id=token.id,
            kind=token.kind,
            owner=token.owner.partition(" ")[0],
            preview=self._store.previews.get(token.preview_id).name if token.preview_id else None,
            created_at=token.created_at.isoformat(),
            expires_at=token.expires_at.isoformat(),
            limits=token.limits,
        )

    def upload(self, preview: Preview) -> UploadJson | None:
        owner = uploader_of(preview.origin)
        if not (owner and (repository := self._store.repository_of(preview.origin))):
            return None
        return UploadJson(
            repository=repository.full_name,
            owner=None if owner == ADMIN_UPLOADER else owner,
            secrets=preview.spec.secrets,
        )

    def _oauth_callback(self, preview: Preview) -> str | None:
        return None if preview.isolated else self._settings.url + callback_path(preview)

    def _node_of(self, preview: Preview) -> str | None:
        placement = self._store.placements.last(id=preview.id)
        member = self._store.members.last(id=placement.member_id) if placement else None
        return member.name if member else None


def _merge(check: MergeCheck) -> MergeJson:
    result = None if check.status == "pending" else check.result
    return MergeJson(
        status=check.status,
        summary=describe_merge(result),
        sha=check.sha,
        onto=result.onto if result else None,
        conflicts=result.conflicts if result else (),
        error=result.error if result else None,
        inconclusive=result.inconclusive if result else None,
    )


def _making_token(preview: Preview) -> MakingTokenJson | None:
    if preview.token_id is None:
        return None
    lost = why_lost(preview.token_lost) if preview.token_lost else None
    return MakingTokenJson(id=preview.token_id, name=preview.maker, lost=lost)


def _iso(at: datetime | None) -> str | None:
    return at.isoformat() if at else None
