"""The server's database."""

from datetime import datetime
from pathlib import Path

from previewer.server import policy
from previewer.server.model import (
    Allowlist,
    AuditEntry,
    Base,
    BaseView,
    Branch,
    BugReport,
    Builder,
    Certificate,
    Checkpoint,
    CodeHost,
    Command,
    Comparison,
    DefaultBranch,
    Delivery,
    Deploy,
    Event,
    Head,
    Heartbeat,
    Lease,
    Member,
    MergeCheck,
    Phase,
    Placement,
    PostedState,
    Preview,
    PullRequest,
    Receipt,
    Removal,
    Repository,
    Review,
    Secret,
    SecretUse,
    SlashCommand,
    StepSnapshot,
    Token,
    UsedName,
    repository_id_of,
)
from previewer.server.store.database import Database
from previewer.server.store.reserve import Reserve
from previewer.server.store.table import MANY, Table


class PreviewTable(Table[Preview]):
    class Generated:
        wanted_sha: str | None
        removed_at: datetime | None
        closed: bool
        phase: Phase
        gone: bool


class Store:
    def __init__(self, path: Path) -> None:
        self._database = database = Database(path)
        self.reserve = Reserve(path.parent)
        self.transaction = database.transaction
        self.after_commit = database.after_commit
        self.close = database.close
        self.code_hosts = Table(database, "code_hosts", CodeHost)
        self.repositories = Table(database, "repositories", Repository)
        self.default_branches = Table(database, "default_branches", DefaultBranch)
        self.deliveries = Table(database, "deliveries", Delivery)
        self.pull_requests = Table(database, "pull_requests", PullRequest, MANY)
        self.branches = Table(database, "branches", Branch, MANY)
        self.slash_commands = Table(database, "summonses", SlashCommand)
        self.reports = Table(database, "reports", PostedState)
        self.previews = PreviewTable(database, "previews", Preview, MANY)
        self.deploys = Table(database, "deploys", Deploy, MANY)
        self.checkpoints = Table(database, "checkpoints", Checkpoint)
        self.step_snapshots = Table(database, "step_snapshots", StepSnapshot)
        self.base_views = Table(database, "base_views", BaseView)
        self.leases = Table(database, "leases", Lease)
        self.certificates = Table(database, "certificates", Certificate)
        self.bug_reports = Table(database, "bug_reports", BugReport)
        self.comparisons = Table(database, "comparisons", Comparison)
        self.merge_checks = Table(database, "merge_checks", MergeCheck, MANY)
        self.reviews = Table(database, "reviews", Review)
        self.used_names = Table(database, "used_names", UsedName)
        self.removals = Table(database, "removals", Removal)
        self.builders = Table(database, "builders", Builder)
        self.bases = Table(database, "bases", Base)
        self.allowlists = Table(database, "allowlists", Allowlist)
        self.secrets = Table(database, "secrets", Secret)
        self.secret_uses = Table(database, "secret_uses", SecretUse)
        self.commands = Table(database, "commands", Command)
        self.events = Table(database, "events", Event)
        self.heartbeats = Table(database, "heartbeats", Heartbeat)
        self.receipts = Table(database, "receipts", Receipt)
        self.tokens = Table(database, "tokens", Token)
        self.members = Table(database, "members", Member)
        self.placements = Table(database, "placements", Placement, MANY)
        self.audit = Table(database, "audit", AuditEntry)

    @property
    def commits(self) -> int:
        return self._database.commits

    def repository_of(self, origin: str) -> Repository | None:
        return self.repositories.last(id=repository_id_of(origin))

    def head_of(self, preview: Preview) -> Head | None:
        """Return the pull request or the branch that the preview follows."""
        if preview.branch_id:
            return self.branches.last(id=preview.branch_id)
        return self.pull_requests.last(id=preview.pull_request_id)

    def merge_check_of(self, preview: Preview, head: Head | None) -> MergeCheck | None:
        """Return the merge check of the pull request's present head, and of no earlier one."""
        return self.merge_checks.last(id=preview.id, sha=head.head_sha) if head else None

    def review_of(self, preview: Preview) -> Review | None:
        """Return the review of the commit that the preview serves, and of no other."""
        release = preview.status.release
        return self.reviews.last(preview_id=preview.id, sha=release.sha) if release else None

    def remember(self, told: Repository, *, live: bool) -> Repository:
        """Store what the code host has said of a repository, and return the merged record.

        `live` says that `told` is the code host's answer to a request, and not a webhook's payload.
        """
        with self.transaction():
            known = self.repositories.last(id=told.id)
            # A name has one repository. Its former holder was renamed or deleted.
            for each in self.repositories.all(full_name=told.full_name) if live else ():
                if each.id != told.id:
                    self.repositories.update(each.id, full_name=f"{each.full_name}~{each.id}")
            return self.repositories.put(policy.merge_visibility(known, told, live=live))

    def workload(self, id: str) -> Preview | Builder:
        return self.builders.last(id=id) or self.previews.get(id)
