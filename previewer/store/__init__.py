"""The server's database."""

from pathlib import Path

from previewer.model import (
    Allowlist,
    AuditEntry,
    Base,
    Checkpoint,
    Command,
    Delivery,
    Deploy,
    Member,
    Placement,
    Preview,
    PullRequest,
    Report,
    Repository,
    Secret,
    Summons,
    Token,
)
from previewer.store.database import Database
from previewer.store.table import Table


class Store:
    def __init__(self, path: Path) -> None:
        database = Database(path)
        self.transaction = database.transaction
        self.after_commit = database.after_commit
        self.close = database.close
        self.repositories = Table(database, "repositories", Repository)
        self.deliveries = Table(database, "deliveries", Delivery)
        self.pull_requests = Table(database, "pull_requests", PullRequest)
        self.summonses = Table(database, "summonses", Summons)
        self.reports = Table(database, "reports", Report)
        self.previews = Table(database, "previews", Preview)
        self.deploys = Table(database, "deploys", Deploy)
        self.checkpoints = Table(database, "checkpoints", Checkpoint)
        self.bases = Table(database, "bases", Base)
        self.allowlists = Table(database, "allowlists", Allowlist)
        self.secrets = Table(database, "secrets", Secret)
        self.commands = Table(database, "commands", Command)
        self.tokens = Table(database, "tokens", Token)
        self.members = Table(database, "members", Member)
        self.placements = Table(database, "placements", Placement)
        self.audit = Table(database, "audit", AuditEntry)

    def repository_of(self, origin: str) -> Repository | None:
        return self.repositories.last(id=origin.removeprefix("github-"))
