"""The records that the server keeps. Each is a row of a table in `store/schema/`."""

from previewer.server.model.access import (
    AuditEntry,
    Gift,
    Receipt,
    Scope,
    Token,
    TokenKind,
    TokenLimits,
)
from previewer.server.model.base import Base, Builder
from previewer.server.model.branch import Branch, Head, branch_id
from previewer.server.model.bug_report import AppCookie, AppSession, BugReport
from previewer.server.model.certificate import Certificate
from previewer.server.model.checkpoint import Checkpoint, Reason, Removal, UsedName
from previewer.server.model.command import DEPLOYING_COMMANDS, Command, CommandKind
from previewer.server.model.comparison import (
    BrokenPath,
    Change,
    ColumnChange,
    Comparison,
    DatabaseChange,
    OldCode,
    PartChange,
    TableChange,
)
from previewer.server.model.data import Effect, Fate, Use
from previewer.server.model.deploy import Deploy, Rewind, Risk, StepResult
from previewer.server.model.event import Event, EventKind
from previewer.server.model.fleet import Member, Placement
from previewer.server.model.heartbeat import Heartbeat
from previewer.server.model.merge_check import MergeCheck, MergeResult, MergeStatus
from previewer.server.model.origin import (
    ADMIN_UPLOADER,
    EMPTY_ORIGIN,
    ORPHAN_ORIGIN,
    REPOSITORY_ORIGIN,
    UPLOAD_ORIGIN,
    makers_origin,
    repository_id_of,
    source_of,
    token_origin,
    upload_origin,
    uploader_of,
)
from previewer.server.model.preview import Phase, Preview, Source, Spec, Status
from previewer.server.model.pull import (
    Delivery,
    Posted,
    PostedState,
    PullRequest,
    SlashCommand,
    pull_request_id,
    split_pull_request_id,
)
from previewer.server.model.record import Record, Value, new_id, now
from previewer.server.model.release import Release, Start
from previewer.server.model.repository import Allowlist, CodeHost, DefaultBranch, Repository
from previewer.server.model.review import PageChange, Review, ReviewedPage
from previewer.server.model.scratch import SCRATCH_PREFIX, is_scratch
from previewer.server.model.secret import Secret, SecretTarget, SecretUse, own_origin
from previewer.server.model.step_snapshot import StepSnapshot
from previewer.server.model.view import BaseView, Grant, Lease
from previewer.server.model.workload import Holding, Holdings, Keys, Provenance, Workload

__all__ = [
    "ADMIN_UPLOADER",
    "DEPLOYING_COMMANDS",
    "EMPTY_ORIGIN",
    "ORPHAN_ORIGIN",
    "REPOSITORY_ORIGIN",
    "SCRATCH_PREFIX",
    "UPLOAD_ORIGIN",
    "Allowlist",
    "AppCookie",
    "AppSession",
    "AuditEntry",
    "Base",
    "BaseView",
    "Branch",
    "BrokenPath",
    "BugReport",
    "Builder",
    "Certificate",
    "Change",
    "Checkpoint",
    "CodeHost",
    "ColumnChange",
    "Command",
    "CommandKind",
    "Comparison",
    "DatabaseChange",
    "DefaultBranch",
    "Delivery",
    "Deploy",
    "Effect",
    "Event",
    "EventKind",
    "Fate",
    "Gift",
    "Grant",
    "Head",
    "Heartbeat",
    "Holding",
    "Holdings",
    "Keys",
    "Lease",
    "Member",
    "MergeCheck",
    "MergeResult",
    "MergeStatus",
    "OldCode",
    "PageChange",
    "PartChange",
    "Phase",
    "Placement",
    "Posted",
    "PostedState",
    "Preview",
    "Provenance",
    "PullRequest",
    "Reason",
    "Receipt",
    "Record",
    "Release",
    "Removal",
    "Repository",
    "Review",
    "ReviewedPage",
    "Rewind",
    "Risk",
    "Scope",
    "Secret",
    "SecretTarget",
    "SecretUse",
    "SlashCommand",
    "Source",
    "Spec",
    "Start",
    "Status",
    "StepResult",
    "StepSnapshot",
    "TableChange",
    "Token",
    "TokenKind",
    "TokenLimits",
    "Use",
    "UsedName",
    "Value",
    "Workload",
    "branch_id",
    "is_scratch",
    "makers_origin",
    "new_id",
    "now",
    "own_origin",
    "pull_request_id",
    "repository_id_of",
    "source_of",
    "split_pull_request_id",
    "token_origin",
    "upload_origin",
    "uploader_of",
]
