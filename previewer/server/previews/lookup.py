"""Finding a preview by what people call it: its name, or `owner/repo#12`."""

from previewer.common.errors import Conflict, NotFound
from previewer.common.names import is_builder_name
from previewer.server.model import (
    Preview,
    PullRequest,
    pull_request_id,
    split_pull_request_id,
)
from previewer.server.store import Store


def no_preview(reference: str) -> NotFound:
    if is_builder_name(reference):
        return NotFound(
            f"{reference[:200]} is the name of a builder, and not of a preview.",
            "Use /api/v1/bases/BUILDER, or `show`, `logs`, `reset`, `egress` or `rm` "
            "from a command line of this server's release.",
        )
    return NotFound(f"There is no preview {reference[:200]}.", "`previewer ls` lists them.")


class PreviewLookup:
    def __init__(self, store: Store) -> None:
        self._store = store

    def listed(self) -> list[Preview]:
        return self._store.previews.all(removed_at=None, closed=False)

    def closed(self) -> list[Preview]:
        """Return the closed previews whose data waits for a reopening."""
        return self._store.previews.all(removed_at=None, closed=True)

    def named(self, name: str) -> Preview | None:
        """Return the last preview that had this name, even if it was removed."""
        return self._store.previews.last(name=name)

    def page(self, size: int, before_id: str | None, *, closed: bool) -> list[Preview]:
        """Return the listed or closed previews that are older than `before_id`, newest first."""
        return self._store.previews.page(size, before_id, removed_at=None, closed=closed)

    def find(self, reference: str) -> Preview:
        if "#" in reference:
            found = self.of_pull_request(self.find_pull_request(reference))
        else:
            found = self._store.previews.last(name=reference.strip().lower(), removed_at=None)
        if found is None:
            raise no_preview(reference)
        return found

    def find_pull_request(self, reference: str) -> str:
        full_name, _, number = reference.strip().partition("#")
        repository = self._store.repositories.last(full_name=full_name)
        if repository is None or not number.isdecimal() or len(number) > 9:
            raise no_preview(reference)
        return pull_request_id(repository.id, int(number))

    def origin_of(self, reference: str) -> str:
        """Return the origin of a preview, or of a pull request even while it has no preview."""
        if "#" not in reference:
            return self.find(reference).origin
        repository_id, _ = split_pull_request_id(self.find_pull_request(reference))
        return self._store.repositories.get(repository_id).origin

    def of_pull_request(self, id: str) -> Preview | None:
        return self._store.previews.last(pull_request_id=id, removed_at=None)

    def dismissed(self, reference: str) -> PullRequest | None:
        """Return the open pull request whose preview a person removed.

        A deploy gives it a new one.
        """
        if "#" not in reference:
            return None
        pull = self._store.pull_requests.last(id=self.find_pull_request(reference))
        if pull is None or not pull.open or self.of_pull_request(pull.id):
            return None
        if pull.refusal or pull.dismissed_sha != pull.head_sha:
            reason = pull.refusal or "It has not asked for one."
            raise Conflict(f"{reference} has no preview.", reason)
        return pull
