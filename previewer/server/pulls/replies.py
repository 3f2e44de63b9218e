"""Telling the writer of a `/preview` comment how it went: reactions, and at most one reply."""

from contextlib import suppress
from functools import partial

from previewer.common.config.settings import Settings
from previewer.common.errors import NotFound, Unavailable
from previewer.server.forges.forge import Forge
from previewer.server.forges.writer import Reaction, Writer
from previewer.server.model import Command, SlashCommand
from previewer.server.pulls.comment import render_reply, reply_marker
from previewer.server.pulls.reporter import attempt_each
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of


class Replies:
    def __init__(self, settings: Settings, store: Store, forge: Forge) -> None:
        self._settings = settings
        self._store = store
        self._forge = forge

    def sync(self, pull_request_id: str) -> None:
        """Post the reactions and replies that a pull request's commands are due.

        This can be repeated, and raises if anything is left to post.
        """
        unanswered = self._store.slash_commands.all(pull_request_id=pull_request_id, answered=False)
        faults = attempt_each(*(partial(self._answer, each) for each in unanswered))
        if faults:
            wait = faults[-1].retry_after if isinstance(faults[-1], Unavailable) else None
            raise Unavailable(" ".join(map(str, faults)), retry_after=wait)

    def _answer(self, comment: SlashCommand) -> None:
        if comment.stage == "new":
            return
        comments = self._store.slash_commands
        repository = self._store.repositories.get(comment.repository_id)
        writer = self._forge.writer(repository)
        if not comment.acknowledged:
            _react(writer, comment, "-1" if comment.stage == "denied" else "eyes")
            comments.update(comment.id, acknowledged=True, answered=comment.stage == "denied")
        found = (self._store.commands.last(id=id) for id in comment.command_ids)
        commands = [command for command in found if command]
        if comment.stage != "obeyed":
            return
        if all(each.status != "pending" for each in commands):
            self._conclude(writer, comment, commands)
            comments.update(comment.id, answered=True)
        elif comment.fate and not comment.foretold:
            _reply(writer, comment, render_reply(comment, forecast=comment.fate))
            comments.update(comment.id, foretold=True)

    def _conclude(self, writer: Writer, comment: SlashCommand, commands: list[Command]) -> None:
        failed = [each for each in commands if each.status == "failed"]
        errors = [
            self._error_of(each) for each in failed if each.error and not self._explained(each)
        ]
        fates = [each.fate for each in commands if each.fate]
        # A removal is no command, and is done as it was forecast.
        fates += [comment.fate] if comment.fate and comment.fate.data == "deleted" else []
        refused = errors or comment.refusal or comment.needs_help
        if refused or comment.fate or any(each.takes_data_away for each in fates):
            if len(errors) < len(failed):
                errors.append("The preview's own comment says why.")
            _reply(writer, comment, render_reply(comment, errors, outcomes=fates))
        if not refused:
            _react(writer, comment, "confused" if failed else "rocket")

    def _error_of(self, command: Command) -> str:
        """Return a command's error, unless it is private: it can quote what the app has printed."""
        owner = self._store.workload(command.owner_id)
        if privacy_of(self._settings, self._store, owner).withheld:
            return "The reason is private. Collaborators find it in the dashboard's timeline."
        return command.error or ""

    def _explained(self, command: Command) -> bool:
        """Whether the command's deploy failed, which the status comment already explains."""
        return bool(self._store.deploys.count(id=command.deploy_id, status="failed"))


def _reply(writer: Writer, comment: SlashCommand, body: str) -> None:
    """Post the one reply to a comment, or edit it if it exists.

    The outcome takes the forecast's place. An earlier try may also have lost its answer.
    """
    with suppress(NotFound):
        if (found := writer.find_comment(comment.number, reply_marker(comment))) is None:
            writer.create_comment(comment.number, body)
        elif found.body != writer.as_posted(body):
            writer.edit_comment(found.id, body)


def _react(writer: Writer, comment: SlashCommand, reaction: Reaction) -> None:
    # The comment's writer may have deleted it.
    with suppress(NotFound):
        if comment.comment_id:
            writer.react(comment.comment_id, reaction)
