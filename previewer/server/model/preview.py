"""A preview is a spec, which says what is wanted, and a status, which says what exists.

Both change only through the functions in `previews/spec.py` and `previews/transitions.py`.
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from previewer.common.config.project import Process
from previewer.common.runtimes import RuntimeName
from previewer.server.model.access import Gift
from previewer.server.model.branch import branch_name_in
from previewer.server.model.data import Use
from previewer.server.model.origin import UPLOAD_ORIGIN
from previewer.server.model.pull import split_pull_request_id
from previewer.server.model.record import now
from previewer.server.model.release import Release, Start
from previewer.server.model.workload import Holdings, Workload

Source = Literal["pull_request", "branch", "upload", "copy", "empty"]


class Phase(StrEnum):
    WAITING = "waiting"  # for its first deploy
    DEPLOYING = "deploying"
    RESTORING = "restoring"
    RUNNING = "running"
    ASLEEP = "asleep"
    FAILED = "failed"  # it has nothing to serve
    BROKEN = "broken"  # it has data, but its machine cannot or may not run
    FROZEN = "frozen"  # its machine is newer than this database, so it is left alone
    EXPIRED = "expired"  # its machine was removed, for idleness or as its pull request closed
    GONE = "gone"


@dataclass(frozen=True)
class Spec:
    # None for a fork that has had no approval yet.
    sha: str | None
    # Raised each time that the wanted commit changes.
    generation: int
    # For a copy, until it first serves: the snapshot that it begins from.
    start: Start | None = None
    # Whether its pull request fails the filters now. It then keeps its data, but gets no deploys.
    suspended: bool = False
    # Whether the preview is exempt from expiry.
    pinned: bool = False
    egress: tuple[str, ...] | None = None
    # The preview's own variables, which override those of its project and its secrets.
    env: dict[str, str] = field(default_factory=dict)
    # For an upload of a repository: whether its owner has asked for that repository's secrets,
    # and whether they have since lost their write permission.
    secrets: bool = False
    disowned: bool = False
    # What the preview held when its maker said `--public`, or None. The consent covers no more.
    public: Holdings | None = None
    # While this is set the preview gets no machine, and its data waits.
    closed_at: datetime | None = None
    # Once this is set, the preview and all its data are deleted for good.
    removed_at: datetime | None = None


@dataclass(frozen=True)
class Status:
    phase: Phase = Phase.WAITING
    # The spec's generation that needs no more work, whether its deploy succeeded or failed.
    generation: int = 0
    # Rises whenever the machine's contents may change. The machine is stamped with it.
    revision: int = 0
    release: Release | None = None
    # The checkpoint that it was restored to, and stays on until the next deploy.
    restored: str | None = None
    # The checkpoint that has the data while the machine does not, and that checkpoint's release.
    fallback: str | None = None
    fallback_release: Release | None = None
    # The id of the snapshot that is to become the fallback. It is recorded before it is taken.
    saving: str | None = None
    # Whether the last commit that it tried asks for privacy. That commit may never have served.
    restricted: bool = False
    # Whether the machine's last unexpected stop has been recorded, until the machine runs again.
    crashed: bool = False
    # A process that keeps exiting.
    looping: str | None = None
    # How far the masking is for which its next deploy waits.
    masking: str | None = None
    # Why its last deploy failed, and why its machine does not run.
    error: str | None = None
    fault: str | None = None
    notice: str | None = None
    runtime: RuntimeName | None = None
    # The hosts that it was refused since its last deploy began. The guest chose these names.
    blocked: tuple[str, ...] = ()
    # Why visitors get no HTTPS, if they are known not to.
    certificate_error: str | None = None
    # Since when its node has not answered.
    unavailable_since: datetime | None = None


class Preview(Workload):
    """A preview, which outlasts its machine and its pull request's closing while its data waits.

    Its id is not its name, so that its teardown cannot touch the machine of a successor.
    """

    source: Source
    pull_request_id: str | None = None
    branch_id: str | None = None
    # Who asked for it, as the audit trail names them.
    maker: str | None = None
    # The limited token that made the preview, and the gift that took it from that token, if any.
    token_id: str | None = None
    token_lost: Gift | None = None
    # For a copy: the other tokens whose code it has, which could read whatever it is given.
    barred_tokens: frozenset[str] = frozenset()
    spec: Spec
    status: Status = Status()
    # The time of the last push, visit or command.
    active_at: datetime = Field(default_factory=now)
    # What was done to the data since it was seeded or rewound, and the checkpoint it came from.
    use: Use = Use.UNUSED
    loaded_from: str | None = None
    # When it was last closed or lost its machine. None once an expired preview's wait has ended.
    waiting_since: datetime | None = None

    @property
    def held(self) -> Release | None:
        """The release of the preview's data: on its machine, in its fallback, or a copy's start."""
        copied = self.spec.start.release if self.spec.start else None
        return self.status.release or self.status.fallback_release or copied

    @property
    def held_by(self) -> str | None:
        """The id of the limited token that still owns the preview."""
        return None if self.token_lost else self.token_id

    @property
    def uses_bases(self) -> bool:
        """Whether the preview may use the bases of its origin.

        A token's copy or older upload may not, since it can share an origin with the token's maker.
        """
        return not (self.held_by and self.origin.startswith(UPLOAD_ORIGIN))

    @property
    def wanted_sha(self) -> str | None:
        return self.spec.sha

    @property
    def egress_override(self) -> tuple[str, ...] | None:
        return self.spec.egress

    @property
    def env(self) -> dict[str, str]:
        return self.spec.env

    @property
    def number(self) -> int | None:
        return split_pull_request_id(self.pull_request_id)[1] if self.pull_request_id else None

    @property
    def branch(self) -> str | None:
        return branch_name_in(self.branch_id) if self.branch_id else None

    @property
    def follows_head(self) -> bool:
        """Whether the code host says which commit it wants, as for a pull request or a branch."""
        return bool(self.pull_request_id or self.branch_id)

    @property
    def settled(self) -> bool:
        return self.status.generation == self.spec.generation

    @property
    def labels(self) -> list[str]:
        """The first label of each host name that the preview answers on."""
        return self.held.labels(self.name) if self.held else [self.name]

    def answers_on(self, label: str) -> bool:
        return self.held.answers_on(self.name, label) if self.held else label == self.name

    @property
    def processes(self) -> dict[str, Process]:
        """The processes that previewer runs, and so can restart and has the output of."""
        declared = self.status.release.project.processes if self.status.release else {}
        return {name: each for name, each in declared.items() if each.run}

    @property
    def serves_during_deploy(self) -> bool:
        release = self.status.release
        return release is not None and release.project.preview.serve_during_deploy

    @property
    def has_tenants(self) -> bool:
        return self.held is not None and self.held.project.preview.subdomains
