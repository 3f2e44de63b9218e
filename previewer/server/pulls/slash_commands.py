"""Acting on `/preview` comments: ask who wrote one, have its pull request read, and obey."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast, get_args

from previewer.common.errors import Conflict, Invalid, NotFound, PreviewerError, Unavailable
from previewer.server import policy
from previewer.server.forges import slash
from previewer.server.forges.reader import Reader
from previewer.server.model import (
    AuditEntry,
    Command,
    CommandKind,
    Fate,
    PullRequest,
    SlashCommand,
    now,
)
from previewer.server.previews.forecasts import Forecasts, Foreseeable
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.service import PreviewService
from previewer.server.pulls.service import PullService
from previewer.server.source.commit import abbreviates
from previewer.server.store import Store

# Longer than a code host redelivers for, as a comment's record keeps it from running twice.
KEPT = timedelta(days=14)
# A reaction is a write too. Past this many for the whole server, strangers get none.
MAX_DENIED = 30
DENIED_KEPT = timedelta(hours=1)
_FORESEEN: dict[str, Foreseeable] = {
    "deploy": "redeploy",
    "reset": "reset",
    "restore": "restore",
    "destroy": "remove",
}


@dataclass(frozen=True, kw_only=True)
class SlashCommands:
    store: Store
    reader: Reader
    pulls: PullService
    service: PreviewService
    lookup: PreviewLookup
    forecasts: Forecasts
    hooks: Hooks
    call_replies: Callable[[str], None]

    def sync(self, pull_request_id: str) -> None:
        """Authorise and run a pull request's `/preview` comments, in order.

        This can be repeated. No comment overtakes one that is held up.
        """
        store = self.store
        unanswered = store.slash_commands.all(pull_request_id=pull_request_id, answered=False)
        held_up = False
        for comment in sorted(unanswered, key=lambda each: each.comment_id or math.inf):
            if comment.stage == "new":
                held_up |= self._authorize(comment)
            elif comment.stage == "allowed":
                held_up |= bool(store.deliveries.count(id=_delivery_id(comment), handled=False))
                if not held_up:
                    self._execute(comment)

    def _authorize(self, comment: SlashCommand) -> bool:
        store = self.store
        allowed = self.reader.can_write(
            store.repositories.get(comment.repository_id), comment.author
        )
        with store.transaction():
            if allowed:
                self._advance(comment, stage="allowed")
                # A comment does not say what the head is, and can arrive before `opened` does.
                self.pulls.reread(comment.repository_id, comment.number, _delivery_id(comment))
            else:
                self._deny(comment)
        return allowed

    def _deny(self, comment: SlashCommand) -> None:
        comments = self.store.slash_commands
        comments.delete_older(now() - DENIED_KEPT, stage="denied")
        if comments.count(stage="denied") < MAX_DENIED:
            self._advance(comment, stage="denied", lines=())
        else:
            comments.delete(id=comment.id)

    def _execute(self, comment: SlashCommand) -> None:
        try:
            invocations = slash.parse(comment.lines)
        except Invalid as typo:
            self._advance(comment, stage="obeyed", refusal=str(typo), needs_help=True)
            return
        command_ids, refusal, fate = [], None, None
        first = next((each for each in invocations if each.verb in _FORESEEN), None)
        # Only the first is forecast, as the others depend on how it ends. That may run git.
        forecast = self._forecast(comment, first) if first else None
        # The commands and the mark commit together, so a crash neither loses nor repeats them.
        with self.store.transaction():
            try:
                for invocation in invocations:
                    if invocation.verb != "help" and (command := self._submit(comment, invocation)):
                        command_ids.append(command.id)
                    self._audit(comment, invocation)
                    fate = forecast if invocation is first else fate
            except Unavailable:
                raise
            except PreviewerError as error:
                refusal = str(error)
            self._advance(
                comment,
                stage="obeyed",
                command_ids=command_ids,
                refusal=refusal,
                fate=fate,
                needs_help=slash.Invocation("help") in invocations,
            )

    def _forecast(self, comment: SlashCommand, invocation: slash.Invocation) -> Fate | None:
        """Return what a command would do to the data.

        Return None if no data is taken away, or the command is an approval or will be refused.
        """
        preview = self.lookup.of_pull_request(comment.pull_request_id)
        pull = self.store.pull_requests.last(id=comment.pull_request_id)
        if not (preview and pull) or _approves(pull, invocation):
            return None
        name = invocation.argument if invocation.verb == "restore" else None
        with suppress(PreviewerError):
            fate = self.forecasts.of(preview, _FORESEEN[invocation.verb], name)
            return fate if fate.takes_data_away else None
        return None

    def _submit(self, comment: SlashCommand, invocation: slash.Invocation) -> Command | None:
        pull = self.store.pull_requests.last(id=comment.pull_request_id)
        preview = self.lookup.of_pull_request(comment.pull_request_id)
        # A closed pull request's waiting data can be deleted now, or kept for longer.
        if pull is None or not (pull.open or (preview and invocation.verb in ("destroy", "keep"))):
            raise Conflict("This pull request is not open.", "Reopen it to get a preview.")
        reference = f"{self.store.repositories.get(pull.repository_id).full_name}#{pull.number}"
        if invocation.verb == "deploy":
            if _approves(pull, invocation):
                self.pulls.approve(pull, invocation.argument or "", by=comment.author)
                return None
            _check_head(invocation.argument, pull.head_sha)
            return self.service.submit(reference, "redeploy", by=comment.author)
        if preview is None:
            raise NotFound(
                "This pull request has no preview.",
                pull.refusal or "Ask for one with `/preview deploy`.",
            )
        match invocation.verb:
            case "keep":
                return self.service.pin(preview, True, by=comment.author)
            case verb if verb in self.hooks.comment_verbs:
                self.hooks.comment_verbs[verb](preview, invocation.argument or "", comment.author)
            case "destroy":
                self.service.remove(preview)
            case kind if kind in get_args(CommandKind):
                return self.service.submit(
                    reference, cast(CommandKind, kind), invocation.argument, by=comment.author
                )
            case verb:
                raise Conflict(f"This server does not have the command {verb}.")
        return None

    def _audit(self, comment: SlashCommand, invocation: slash.Invocation) -> None:
        full_name = self.store.repositories.get(comment.repository_id).full_name
        entry = AuditEntry(
            actor=comment.author,
            action=f"{slash.PREFIX} {invocation.verb}",
            subject=f"{full_name}#{comment.number}",
            detail=invocation.argument or "",
        )
        self.store.audit.add(entry)

    def _advance(self, comment: SlashCommand, **changes: Any) -> None:
        with self.store.transaction():
            self.store.slash_commands.update(comment.id, **changes)
            self.store.after_commit(lambda: self.call_replies(comment.pull_request_id))


def collect_slash_commands(store: Store) -> None:
    store.slash_commands.delete_older(now() - KEPT)


def _delivery_id(comment: SlashCommand) -> str:
    """Return the id of the delivery by which intake is asked to read the pull request."""
    return f"comment/{comment.id}"


def _approves(pull: PullRequest, invocation: slash.Invocation) -> bool:
    names_commit = invocation.verb == "deploy" and bool(invocation.argument)
    return names_commit and policy.awaits_approval(pull) and not pull.refusal


def _check_head(sha: str | None, head: str) -> None:
    if sha and not abbreviates(sha, head):
        raise Conflict(
            f"`{sha}` does not name the head of this pull request, which is `{head[:12]}`.",
            f"To deploy that, comment `/preview deploy {head[:12]}`.",
        )
