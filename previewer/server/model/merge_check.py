"""What becomes of a pull request's migrations once it is merged into the default branch."""

from datetime import datetime
from typing import Literal

from previewer.server.model.record import Record, Value

MergeStatus = Literal["pending", "passes", "conflicts", "fails"]


class MergeResult(Value):
    status: Literal["passes", "conflicts", "fails"]
    # The default branch's commit, and the last deploy of the pull request's commit at the time.
    onto: str
    deploy_id: str | None = None
    # The first of the paths that git cannot merge, migrations before others, and their numbers.
    conflicts: tuple[str, ...] = ()
    conflict_count: int = 0
    migration_conflicts: int = 0
    # Why it fails. This is text from a guest, with secrets masked.
    error: str | None = None
    # Why the failure says nothing about the pull request, in previewer's own words.
    inconclusive: str | None = None

    @property
    def blames_migrations(self) -> bool:
        """Whether the migrations are known to conflict or to fail, and were not merely untried."""
        return bool(self.migration_conflicts or (self.status == "fails" and not self.inconclusive))


class MergeCheck(Record):
    """The merge check of one commit of a pull request. Its id is the preview's."""

    sha: str
    # A digest of the default branch's migrations. A check is repeated when it changes.
    migrations_key: str
    # Since when a run is wanted, and how many have begun without giving way.
    due_since: datetime | None = None
    tries: int = 0
    # The commit's last result. A failure stands until the run that is due has ended.
    result: MergeResult | None = None

    @property
    def status(self) -> MergeStatus:
        return self.result.status if self.result and not self.due_since else "pending"

    @property
    def problem(self) -> MergeResult | None:
        """The last result, unless it is a pass."""
        return self.result if self.result and self.result.status != "passes" else None
