"""Acting on `/preview` comments: ask who wrote one, have its pull request read, and obey."""

import math
from collections.abc import Callable
from datetime import timedelta
from typing import cast

from previewer.errors import Conflict, Invalid, NotFound, PreviewerError, Unavailable
from previewer.github import slash
from previewer.github.client import GitHub
from previewer.lifecycle import asks
from previewer.lifecycle.approval import approve
from previewer.lifecycle.context import Context
from previewer.model import AuditEntry, Command, CommandKind, Summons, now
from previewer.store import Store

# Longer than GitHub redelivers for, as a comment's record is what keeps it from running twice.
KEPT = timedelta(days=14)
# A reaction is a write too. Past this many for the whole server, strangers get none.
MAX_DENIED = 30
DENIED_KEPT = timedelta(hours=1)
MIN_SHA = 7


class Summonses:
    def __init__(
        self,
        context: Context,
        github: GitHub,
        call_answerer: Callable[[str], None],
    ) -> None:
        self._context = context
        self._store = context.store
        self._github = github
        self._call_answerer = call_answerer

    def sync(self, pull_request_id: str) -> None:
        """One pass, which can be repeated. No comment overtakes one that is held up."""
        store = self._store
        unanswered = store.summonses.all(pull_request_id=pull_request_id, answered=False)
        held_up = False
        for summons in sorted(unanswered, key=lambda each: each.comment_id or math.inf):
            if summons.stage == "new":
                held_up |= self._admit(summons)
            elif summons.stage == "allowed":
                held_up |= bool(store.deliveries.count(id=_reading(summons), handled=False))
                if not held_up:
                    self._obey(summons)

    def _admit(self, summons: Summons) -> bool:
        store = self._store
        allowed = self._github.can_write(
            store.repositories.get(summons.repository_id), summons.author
        )
        with store.transaction():
            if allowed:
                self._advance(summons, stage="allowed")
                # A comment does not say what the head is, and can arrive before `opened` does.
                self._context.previews.reread(
                    summons.repository_id, summons.number, _reading(summons)
                )
            else:
                self._deny(summons)
        return allowed

    def _deny(self, summons: Summons) -> None:
        summonses = self._store.summonses
        summonses.delete_older(now() - DENIED_KEPT, stage="denied")
        if summonses.count(stage="denied") < MAX_DENIED:
            self._advance(summons, stage="denied", lines=())
        else:
            summonses.delete(id=summons.id)

    def _obey(self, summons: Summons) -> None:
        try:
            orders = slash.parse(summons.lines)
        except Invalid as typo:
            self._advance(summons, stage="obeyed", refusal=str(typo), needs_help=True)
            return
        command_ids, refusal = [], None
        # The asks and the mark commit together, so a crash neither loses nor repeats them.
        with self._store.transaction():
            try:
                for order in orders:
                    if order.verb != "help" and (command := self._ask(summons, order)):
                        command_ids.append(command.id)
                    self._audit(summons, order)
            except Unavailable:
                raise
            except PreviewerError as error:
                refusal = str(error)
            self._advance(
                summons,
                stage="obeyed",
                command_ids=command_ids,
                refusal=refusal,
                needs_help=slash.Order("help") in orders,
            )

    def _ask(self, summons: Summons, order: slash.Order) -> Command | None:
        context = self._context
        pull = self._store.pull_requests.last(id=summons.pull_request_id)
        if pull is None or not pull.open:
            raise Conflict("This pull request is not open.", "Reopen it to get a preview.")
        reference = f"{self._store.repositories.get(pull.repository_id).full_name}#{pull.number}"
        if order.verb == "deploy":
            if pull.awaits_approval and order.argument and not pull.refusal:
                approve(context, pull, order.argument)
                return None
            _check_head(order.argument, pull.head_sha)
            return asks.submit(context, reference, "redeploy")
        if (preview := context.previews.of_pull_request(pull.id)) is None:
            raise NotFound(
                "This pull request has no preview.",
                pull.refusal or "Ask for one with `/preview deploy`.",
            )
        match order.verb:
            case "keep":
                return asks.keep(context, preview, True)
            case "destroy":
                context.previews.dismiss(preview)
            case kind:
                return asks.submit(context, reference, cast(CommandKind, kind), order.argument)
        return None

    def _audit(self, summons: Summons, order: slash.Order) -> None:
        full_name = self._store.repositories.get(summons.repository_id).full_name
        entry = AuditEntry(
            actor=summons.author,
            action=f"{slash.PREFIX} {order.verb}",
            subject=f"{full_name}#{summons.number}",
            detail=order.argument or "",
        )
        self._store.audit.add(entry)

    def _advance(self, summons: Summons, **changes: object) -> None:
        with self._store.transaction():
            self._store.summonses.update(summons.id, **changes)
            self._store.after_commit(lambda: self._call_answerer(summons.pull_request_id))


def collect_summonses(store: Store) -> None:
    store.summonses.delete_older(now() - KEPT)


def _reading(summons: Summons) -> str:
    """The id of the delivery by which intake is asked to read the pull request."""
    return f"comment/{summons.id}"


def _check_head(sha: str | None, head: str) -> None:
    if sha and not (len(sha) >= MIN_SHA and head.startswith(sha.lower())):
        raise Conflict(
            f"`{sha}` does not name the head of this pull request, which is `{head[:12]}`.",
            f"To deploy that, comment `/preview deploy {head[:12]}`.",
        )
