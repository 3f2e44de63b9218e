"""The records that the server keeps. Each is a row of the table named after it."""

import secrets
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from previewer.config.project import Project
from previewer.names import process_label
from previewer.protocol import RuntimeName


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    return secrets.token_hex(8)


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Record(Value):
    id: str = Field(default_factory=new_id)
    created_at: datetime = Field(default_factory=now)


class Repository(Record):
    """Its id is GitHub's number for it, which survives renames and transfers."""

    full_name: str
    clone_url: str
    default_branch: str
    private: bool
    installation_id: int | None = None
    # As its default branch sets them.
    access: Literal["public", "collaborators"] | None = None
    public_paths: tuple[str, ...] = ()
    # The name under which the settings admitted it, so that a rename does not lock it out.
    first_name: str = Field(default_factory=lambda fields: fields["full_name"])

    @property
    def is_for_collaborators(self) -> bool:
        return self.access == "collaborators" if self.access else self.private

    @property
    def origin(self) -> str:
        return f"github-{self.id}"


class Delivery(Record):
    """A webhook that was accepted. Its id is GitHub's, so a redelivery is recognised."""

    event: str
    repository_id: str
    number: int | None = None
    handled: bool = False


class PullRequest(Record):
    """A pull request as last read from GitHub."""

    repository_id: str
    number: int
    open: bool
    head_sha: str
    # A digest of what the last verdict rested on. None if it must be judged again regardless.
    fingerprint: str | None = None
    # Why its head has no preview, if it asked for one.
    refusal: str | None = None
    refusal_is_fault: bool = False
    # The head at which a person removed its preview. Only a push or a command brings it back.
    dismissed_sha: str | None = None
    fork: bool = False
    isolated: bool = False
    # The newest commit of a fork that may be built.
    approved_sha: str | None = None

    @property
    def awaits_approval(self) -> bool:
        return self.fork and self.approved_sha != self.head_sha


def pull_request_id(repository_id: str, number: int) -> str:
    return f"{repository_id}#{number}"


class Summons(Record):
    """A comment with `/preview` commands. Its id is GitHub's, so a redelivery is recognised.

    A press of the check's button is one too, with no comment to react to.
    """

    repository_id: str
    number: int
    pull_request_id: str
    author: str
    lines: tuple[str, ...]
    stage: Literal["new", "denied", "allowed", "obeyed"] = "new"
    # What obeying it came to.
    command_ids: tuple[str, ...] = ()
    refusal: str | None = None
    needs_help: bool = False
    # What GitHub shows: the first reaction, and then all that there is to say.
    acknowledged: bool = False
    answered: bool = False

    @property
    def comment_id(self) -> int | None:
        return int(self.id) if self.id.isdecimal() else None


class Secret(Record):
    origin: str
    name: str
    # A Fernet token, which carries its own version.
    sealed: str = Field(repr=False)
    # A value that was replaced or removed is kept only to be redacted.
    current: bool = True


class Token(Record):
    """A login or a share link. Only its holder has the secret."""

    kind: Literal["browser", "cli", "share"]
    digest: str = Field(repr=False)
    # Who made it: a GitHub login, or the admin, together with a mark of that admin token.
    owner: str
    # The preview that a share link opens.
    preview_id: str | None = None
    expires_at: datetime


class AuditEntry(Record):
    actor: str
    action: str
    subject: str
    detail: str = ""


class Member(Record):
    """A node of the fleet, by Nomad's id. It is stored so that previews serve without Nomad."""

    name: str
    address: str
    draining: bool = False


class Placement(Record):
    """Where the machine of the preview with the same id is."""

    # None while it has no machine. Empty for one from before the fleet, until a node shows it.
    member_id: str | None = None
    # Each copy of a machine has its own, in its id. So a stale copy is never dialled.
    generation: int = 0
    issued: int = 0


class Allowlist(Record):
    """The hosts that an origin's default branch needs to build. Its id is the origin."""

    hosts: tuple[str, ...]


class Posted(Value):
    """A check or a deployment. It is recorded before it is sent, so GitHub may not have it."""

    sha: str
    # Sent with it, so that it can be found again if GitHub's answer is lost.
    key: str = Field(default_factory=new_id)
    id: int | None = None
    # Of what GitHub shows. None while that is unknown.
    digest: str | None = None
    finished: bool = False


class Report(Record):
    """What GitHub has been told about the pull request with the same id."""

    comment_id: int | None = None
    comment_digest: str | None = None
    check_run: Posted | None = None
    # Those not yet marked inactive.
    deployments: tuple[Posted, ...] = ()
    # Set before each change, and cleared when GitHub has caught up.
    stale: bool = True


class State(StrEnum):
    WAITING = "waiting"
    DEPLOYING = "deploying"
    RUNNING = "running"
    ASLEEP = "asleep"
    FAILED = "failed"
    EXPIRED = "expired"


class Release(Value):
    """A commit as it stands on a machine."""

    sha: str
    project: Project
    # For each step that ran, a digest of the inputs that it ran with.
    step_keys: dict[str, str] = {}
    # The migrations that its database has had: each path, and the id of its content.
    migrations: dict[str, str] = {}
    # Those that are meant to be edited and run again, which therefore never call for a rewind.
    repeatable: dict[str, str] = {}
    # The commit at each submodule's path.
    submodules: dict[str, str] = {}


class Start(Value):
    """Another machine's snapshot, for a new machine to be cloned from."""

    snapshot_id: str
    release: Release


class Base(Record):
    """The default branch, deployed, seeded and frozen. Its snapshot has the same id."""

    origin: str
    isolated: bool
    runtime: RuntimeName
    release: Release
    used_at: datetime = Field(default_factory=now)
    # When it, or the first base that it descends from, was built from a new image.
    cold_at: datetime = Field(default_factory=now)


class Keys(Value):
    """A preview's own secrets. SSH keys are private keys in OpenSSH's format."""

    host_key: str = Field(repr=False)
    client_key: str = Field(repr=False)
    random: str = Field(repr=False)


# A `base` preview is a builder: it turns each commit that it deploys into a Base, and never serves.
Source = Literal["pull_request", "upload", "copy", "empty", "base"]
# Of machines that have no repository.
EMPTY_ORIGIN = "empty"


class Preview(Record):
    """Its id is also its machine's. A reopened pull request gets a new one."""

    name: str
    source: Source
    # Names the git mirror that holds its commits.
    origin: str
    pull_request_id: str | None = None
    keys: Keys
    # Its trust class, for life. No snapshot crosses from one class to the other.
    isolated: bool = False
    fork: bool = False
    # For a copy, until it first serves: the snapshot that it begins from.
    copy_of: Start | None = None

    # What is wanted. Intake and the API write these.
    # None for a fork that has had no approval yet.
    wanted_sha: str | None
    # Its pull request no longer passes the filters, so it keeps its data but gets no deploys.
    parked: bool = False
    # Exempt from expiry.
    kept: bool = False
    removed_at: datetime | None = None
    # The hosts that a person has put in the place of its project's rules.
    egress: tuple[str, ...] | None = None
    # Its last push, visit or command.
    active_at: datetime = Field(default_factory=now)

    # What exists. Only the preview's worker writes these.
    state: State = State.WAITING
    release: Release | None = None
    # The wanted commit that needs no more work, whether its deploy succeeded or failed.
    settled_sha: str | None = None
    error: str | None = None
    notice: str | None = None
    # The checkpoint that it was restored to, and stays on until the next deploy.
    restored: str | None = None
    runtime: RuntimeName | None = None
    # Hosts that it was refused since its last deploy began. A guest's text.
    blocked: tuple[str, ...] = ()
    # Since when its node has not answered.
    unavailable_since: datetime | None = None
    torn_down: bool = False

    @property
    def labels(self) -> list[str]:
        """The first part of each host name that it answers on."""
        if self.release is None:
            return [self.name]
        project = self.release.project
        served = (key for key, each in project.processes.items() if each.port)
        return list(dict.fromkeys(process_label(self.name, project, key) for key in served))

    @property
    def number(self) -> int | None:
        return int(self.pull_request_id.partition("#")[2]) if self.pull_request_id else None


class StepResult(Value):
    name: str
    status: Literal["running", "passed", "skipped", "failed"]
    seconds: float = 0.0


class Risk(Value):
    """An operation in a migration that can lose data."""

    path: str
    line: int
    kind: Literal["drop", "rename", "type change", "truncation", "data rewrite"]
    # What it acts on, such as `column shop_order.total`. A repository's text.
    detail: str


class Rewind(Value):
    """Applied migrations were edited, renamed or removed, so a deploy began from older data."""

    paths: tuple[str, ...]
    # The checkpoint that it began from. None if it began with a newly seeded database.
    target: str | None


class Deploy(Record):
    """One attempt to put a commit on a preview. A `running` row is the recorded intent."""

    preview_id: str
    sha: str
    status: Literal["running", "succeeded", "failed", "cancelled"] = "running"
    # The snapshot to return to unless the deploy succeeds.
    rollback_id: str | None = None
    # The name under which that snapshot is kept afterwards, if it is.
    checkpoint: str | None = None
    rewind: Rewind | None = None
    # The commit of the base that it began from.
    base: str | None = None
    # Whether it brings migrations that the database has not had.
    migrates: bool = False
    risks: tuple[Risk, ...] = ()
    # Keys of an isolated commit's previewer.toml that the default branch overruled.
    ignored: tuple[str, ...] = ()
    steps: tuple[StepResult, ...] = ()
    error: str | None = None
    finished_at: datetime | None = None


# Why a checkpoint was taken: on request, before a migration, or of data that was then replaced.
Reason = Literal["manual", "migration", "rewind", "restore", "reset"]


class Checkpoint(Record):
    """A snapshot that a preview can return to. The node knows the snapshot by the same id."""

    preview_id: str
    name: str
    reason: Reason
    release: Release


CommandKind = Literal[
    "deploy",
    "redeploy",
    "reset",
    "checkpoint",
    "restore",
    "remove_checkpoint",
    "clone",
    "sleep",
    "wake",
]


class Command(Record):
    """Something that a person asked of a preview. Only the preview's worker executes it."""

    preview_id: str
    kind: CommandKind
    # The checkpoint that it saves or restores, or the copy that it makes.
    name: str | None = None
    # The deploy that is carrying it out, whose log shows its progress.
    deploy_id: str | None = None
    status: Literal["pending", "succeeded", "failed"] = "pending"
    error: str | None = None
