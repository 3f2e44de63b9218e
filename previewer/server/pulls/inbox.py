"""Storing the webhooks that can affect a preview, for the workers to handle."""

from collections.abc import Callable
from functools import partial

from previewer.common.config.branches import matching_branches
from previewer.common.config.forge import ForgeSettings
from previewer.common.errors import Unavailable
from previewer.server.forges import events
from previewer.server.model import Delivery, SlashCommand, branch_id
from previewer.server.store import Store
from previewer.server.store.rules import rules_of

# Comments in one repository whose writer's permission is not known yet. Anyone can write them.
MAX_UNJUDGED = 500
MAX_UNJUDGED_EACH = 20


class Inbox:
    def __init__(
        self,
        settings: ForgeSettings,
        store: Store,
        on_delivery: Callable[[Delivery | SlashCommand], None],
    ) -> None:
        """`on_delivery` is called on the writing thread, once the delivery is durable."""
        self._settings = settings
        self._store = store
        self._on_delivery = on_delivery

    def receive(self, id: str, name: str, event: events.Event | None) -> str | None:
        """Store the delivery, or say why it is of no use."""
        if event is None:
            return f"this {name} event affects no preview"
        if isinstance(event, events.InstallationEvent):
            return self._receive_installation(id, name, event)
        repository = event.repository
        # A repository that was renamed or switched off must still lose its previews when they
        # close.
        if not (self._settings.allows(repository.full_name) or self._knows(repository.id)):
            return f"{repository.full_name} is not among {self._settings.table}.repositories"
        if isinstance(event, events.BranchEvent) and not self._is_previewed(event):
            if not self._knows(repository.id):
                # Its patterns have never been read. The next sweep does that.
                self._store.remember(repository, live=False)
            return "preview.branches does not name this branch"
        with self._store.transaction():
            self._store.remember(repository, live=False)
            if isinstance(event, events.CommentEvent):
                self._keep_command(
                    event.comment.model_copy(update={"id": event.comment.id or f"rerun-{id}"})
                )
            elif isinstance(event, events.BranchEvent):
                self._keep(id, name, repository.id, None)
            else:
                self._keep(id, name, repository.id, event.number, event.pusher)
        return None

    def _receive_installation(
        self, id: str, name: str, event: events.InstallationEvent
    ) -> str | None:
        if not (known := list(filter(self._knows, event.repository_ids))):
            return "it names no repository that previewer has seen"
        with self._store.transaction():
            for each in known:
                self._store.repositories.update(each, installation_id=event.installation_id)
                self._keep(f"{id}/{each}", name, each, None)
        return None

    def _is_previewed(self, event: events.BranchEvent) -> bool:
        store, repository = self._store, event.repository
        patterns = rules_of(store, repository.origin).options.branches
        followed = store.branches.count(id=branch_id(repository.id, event.branch), open=True)
        return bool(followed or matching_branches(patterns, [event.branch]))

    def _knows(self, repository_id: str) -> bool:
        return bool(self._store.repositories.count(id=repository_id))

    def _keep(
        self, id: str, name: str, repository_id: str, number: int | None, pusher: str | None = None
    ) -> None:
        # A redelivery makes its row unhandled again, so it too survives a crash.
        delivery = self._store.deliveries.put(
            Delivery(
                id=id,
                event=name,
                repository_id=repository_id,
                number=number,
                pusher=pusher,
                handled=False,
            )
        )
        self._store.after_commit(lambda: self._on_delivery(delivery))

    def _keep_command(self, comment: SlashCommand) -> None:
        comments = self._store.slash_commands
        if not comments.count(id=comment.id):
            unjudged = partial(comments.count, stage="new", repository_id=comment.repository_id)
            if unjudged() >= MAX_UNJUDGED or unjudged(author=comment.author) >= MAX_UNJUDGED_EACH:
                raise Unavailable("Too many commands are waiting.", "Redeliver it later.")
            comments.add(comment)
        self._store.after_commit(lambda: self._on_delivery(comment))
