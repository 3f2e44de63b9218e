"""What a commit has changed on an app's pages. Paths, problems and text come from a guest."""

from typing import Literal, get_args
from urllib.parse import urlencode

from previewer.common.plurals import counted
from previewer.server.model.record import Record, Value
from previewer.server.model.release import Release

# The gravest comes first.
PageChange = Literal["broken", "removed", "changed", "added", "same"]
GRAVITY = get_args(PageChange)
ReviewStatus = Literal["pending", "finished", "skipped", "failed"]


class ReviewedPage(Value):
    # The first label of its host's name, and its path with any query.
    label: str
    path: str
    # None for a visitor with no login.
    login: str | None
    change: PageChange
    # The HTTP status on each side. None if it did not load.
    before: int | None
    after: int | None
    # How its answer has changed, if more than its content has.
    note: str | None = None
    # The errors and failed requests that only the commit has.
    problems: tuple[str, ...] = ()
    # The lines of text that went and came, each after "- " or "+ ".
    diff: tuple[str, ...] = ()
    # Such as "before-desktop".
    pictures: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        """The path that opens the page on a live machine, with its login."""
        if self.login is None:
            return self.path
        return f"/.previewer/as/{self.login}?{urlencode({'next': self.path})}"


class Review(Record):
    """The review of a preview's last deploy.

    Until it is finished, the base that was deployed for it may have a snapshot with the same id.
    """

    format: int = 1
    preview_id: str
    deploy_id: str
    sha: str
    # The default branch where the commit left it, once that has been deployed.
    before: Release | None = None
    finished: bool = False
    # How many runs have begun without giving way.
    tries: int = 0
    # Why there is nothing to compare the commit with, and why the run failed. The second may quote
    # a guest.
    skipped: str | None = None
    error: str | None = None
    # The gravest change comes first. A page's place here is the number in its pictures' names.
    pages: tuple[ReviewedPage, ...] = ()
    # What was not covered, in previewer's own words.
    gaps: tuple[str, ...] = ()
    seconds: float | None = None

    @property
    def status(self) -> ReviewStatus:
        if not self.finished:
            return "pending"
        return "skipped" if self.skipped else "failed" if self.error else "finished"

    @property
    def changes(self) -> list[ReviewedPage]:
        return [page for page in self.pages if page.change != "same"]

    @property
    def summary(self) -> str:
        """The result, as a sentence with no text from a guest."""
        if not self.finished:
            return "Its pages are being compared with the default branch's."
        if self.skipped or self.error:
            return self.skipped or "Its pages could not be compared with the default branch's."
        kinds = [each.change for each in self.changes]
        words = {
            "broken": "broke",
            "removed": "vanished",
            "changed": "changed",
            "added": "appeared",
        }
        counts = [f"{kinds.count(kind)} {word}" for kind, word in words.items() if kind in kinds]
        visited = f"{counted(len(self.pages), 'page')} visited"
        return f"Of {visited}, {', '.join(counts) or 'none changed'}."
