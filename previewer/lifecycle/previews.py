"""Every change to a preview's record, each followed by a call on whoever must act on it."""

from collections.abc import Callable
from functools import partial

from previewer.config.settings import Limits
from previewer.deploy.keys import new_keys
from previewer.errors import Conflict, NotFound
from previewer.model import (
    Command,
    CommandKind,
    Delivery,
    Preview,
    PullRequest,
    Report,
    Source,
    State,
    new_id,
    now,
    pull_request_id,
)
from previewer.names import pull_request_name
from previewer.store import Store

MAX_PENDING_COMMANDS = 20


def no_preview(reference: str) -> NotFound:
    return NotFound(f"There is no preview {reference[:200]}.", "`previewer ls` lists them.")


class Previews:
    def __init__(
        self,
        store: Store,
        limits: Limits,
        call_worker: Callable[[str], None],
        call_reporter: Callable[[str], None],
        call_intake: Callable[[str], None],
    ) -> None:
        self._store = store
        self._limits = limits
        self._call_worker = call_worker
        self._call_reporter = call_reporter
        self._call_intake = call_intake

    def find(self, reference: str) -> Preview:
        """By name, or as `owner/repo#12`."""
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
        """A pull request has one even while it has no preview."""
        if "#" not in reference:
            return self.find(reference).origin
        return self._store.repositories.get(
            self.find_pull_request(reference).partition("#")[0]
        ).origin

    def of_pull_request(self, id: str) -> Preview | None:
        return self._store.previews.last(pull_request_id=id, removed_at=None)

    def listed(self) -> list[Preview]:
        return [each for each in self._store.previews.all(removed_at=None) if each.source != "base"]

    def check_room(self, *, fork: bool = False) -> None:
        count = partial(self._store.previews.count, removed_at=None, fork=fork)
        exempt = count(source="base") + count(state=State.EXPIRED) + count(wanted_sha=None)
        key, what = ("fork_previews", "previews of forks") if fork else ("previews", "previews")
        if count() - exempt >= (limit := getattr(self._limits, key)):
            raise Conflict(
                f"This server has reached its limit of {limit} {what}.",
                f"Remove one, or ask the operator to raise limits.{key}.",
            )

    def check_room_for(self, name: str) -> None:
        self.check_room()
        if self._store.previews.count(name=name, removed_at=None):
            raise Conflict(f"The name {name} is taken.", "Choose another.")

    def create(
        self, name: str, source: Source, origin: str, sha: str, *, isolated: bool = False
    ) -> Preview:
        with self._store.transaction():
            if source != "base":
                self.check_room_for(name)
            return self._add(
                name=name, source=source, origin=origin, wanted_sha=sha, isolated=isolated
            )

    def create_for(self, pull: PullRequest) -> Preview:
        repository = self._store.repositories.get(pull.repository_id)
        with self._store.transaction():
            if sha := pull.approved_sha if pull.fork else pull.head_sha:
                self.check_room(fork=pull.fork)
            name = pull_request_name(repository.full_name, pull.number)
            if self._store.previews.count(name=name, removed_at=None):
                name = pull_request_name(repository.full_name, pull.number, distinct=True)
            if self._store.previews.count(name=name, removed_at=None):
                raise Conflict(f"The name {name} is taken.", "Remove the preview that has it.")
            self._store.pull_requests.update(pull.id, dismissed_sha=None)
            return self._add(
                name=name,
                source="pull_request",
                origin=repository.origin,
                wanted_sha=sha,
                pull_request_id=pull.id,
                isolated=pull.isolated,
                fork=pull.fork,
            )

    def reread(self, repository_id: str, number: int, id: str | None = None) -> Delivery:
        """Have intake read a pull request from GitHub. The delivery is handled once it has."""
        delivery = Delivery(
            id=id or new_id(),
            event="reread",
            repository_id=repository_id,
            number=number,
            handled=False,
        )
        with self._store.transaction():
            self._store.after_commit(
                lambda: self._call_intake(pull_request_id(repository_id, number))
            )
            return self._store.deliveries.put(delivery)

    def want(self, id: str, **changes: object) -> Preview:
        """Change what is wanted. A deploy of anything else notices, and cancels itself."""
        with self._store.transaction():
            self._store.after_commit(lambda: self._call_worker(id))
            return self.record(id, **changes)

    def push(self, preview: Preview, sha: str) -> Preview:
        """A new commit counts as use, and brings an expired preview back."""
        if sha == preview.wanted_sha:
            return preview
        if preview.state is State.EXPIRED or preview.wanted_sha is None:
            self.check_room(fork=preview.fork)
        return self.want(preview.id, wanted_sha=sha, active_at=now())

    def record(self, id: str, **changes: object) -> Preview:
        """Change what is known, and have it reported."""
        with self._store.transaction():
            preview = self._store.previews.update(id, **changes)
            self.report(preview.pull_request_id)
            return preview

    def report(self, pull_request_id: str | None) -> None:
        if pull_request_id:
            with self._store.transaction():
                self._store.reports.put(Report(id=pull_request_id, stale=True))
                self._store.after_commit(lambda: self._call_reporter(pull_request_id))

    def remove(self, preview: Preview) -> None:
        self.want(preview.id, removed_at=now())

    def dismiss(self, preview: Preview) -> None:
        """Remove it at a person's wish. An open pull request then does without until a push."""
        with self._store.transaction():
            if preview.pull_request_id:
                pull = self._store.pull_requests.get(preview.pull_request_id)
                self._store.pull_requests.update(pull.id, dismissed_sha=pull.head_sha)
            self.remove(preview)

    def command(self, preview: Preview, kind: CommandKind, name: str | None = None) -> Command:
        with self._store.transaction():
            pending = self._store.commands.count(preview_id=preview.id, status="pending")
            if pending >= MAX_PENDING_COMMANDS:
                raise Conflict(
                    f"{preview.name} already has {pending} commands waiting.",
                    "Let them finish first.",
                )
            self.want(preview.id, active_at=now())
            return self._store.commands.add(Command(preview_id=preview.id, kind=kind, name=name))

    def finish(self, command: Command, error: str | None = None) -> None:
        with self._store.transaction():
            status = "failed" if error else "succeeded"
            self._store.commands.update(command.id, status=status, error=error)
            self.report(self._store.previews.get(command.preview_id).pull_request_id)

    def _add(self, **fields: object) -> Preview:
        preview = self._store.previews.add(Preview.model_validate({"keys": new_keys(), **fields}))
        return self.want(preview.id, active_at=now())
