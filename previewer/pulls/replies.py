"""Telling the writer of a `/preview` comment how it went: reactions, and at most one reply."""

from contextlib import suppress
from functools import partial

from previewer.errors import NotFound, Unavailable
from previewer.github.client import GitHub
from previewer.github.writer import Reaction, Writer
from previewer.model import Command, SlashCommand
from previewer.pulls.comment import render_reply, reply_marker
from previewer.pulls.reporter import attempt_each
from previewer.store import Store


class Replies:
    def __init__(self, store: Store, github: GitHub) -> None:
        self._store = store
        self._github = github

    def sync(self, pull_request_id: str) -> None:
        """One pass, which can be repeated. It raises if anything is left to post."""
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
        writer = Writer(self._github, repository, comment.number)
        if not comment.acknowledged:
            _react(writer, comment, "-1" if comment.stage == "denied" else "eyes")
            comments.update(comment.id, acknowledged=True, answered=comment.stage == "denied")
        found = (self._store.commands.last(id=id) for id in comment.command_ids)
        commands = [command for command in found if command]
        if comment.stage == "obeyed" and all(each.status != "pending" for each in commands):
            self._conclude(writer, comment, commands)
            comments.update(comment.id, answered=True)

    def _conclude(self, writer: Writer, comment: SlashCommand, commands: list[Command]) -> None:
        failed = [each for each in commands if each.status == "failed"]
        errors = [each.error for each in failed if each.error and not self._explained(each)]
        if errors or comment.refusal or comment.needs_help:
            # An earlier try may have posted it, and lost GitHub's answer.
            with suppress(NotFound):
                if not writer.find_comment(reply_marker(comment)):
                    writer.create_comment(render_reply(comment, errors))
        else:
            _react(writer, comment, "confused" if failed else "rocket")

    def _explained(self, command: Command) -> bool:
        """The status comment tells of a deploy that failed."""
        return bool(self._store.deploys.count(id=command.deploy_id, status="failed"))


def _react(writer: Writer, comment: SlashCommand, reaction: Reaction) -> None:
    # Its writer may have deleted it.
    with suppress(NotFound):
        if comment.comment_id:
            writer.react(comment.comment_id, reaction)
