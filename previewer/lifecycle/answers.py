"""Telling the writer of a `/preview` comment how it went: reactions, and at most one reply."""

from contextlib import suppress
from functools import partial

from previewer.errors import NotFound, Unavailable
from previewer.github.client import GitHub
from previewer.github.writer import Reaction, Writer
from previewer.lifecycle.comment import render_reply, reply_marker
from previewer.lifecycle.report import attempt_each
from previewer.model import Command, Summons
from previewer.store import Store


class Answerer:
    def __init__(self, store: Store, github: GitHub) -> None:
        self._store = store
        self._github = github

    def sync(self, pull_request_id: str) -> None:
        """One pass, which can be repeated. It raises if anything is left to post."""
        unanswered = self._store.summonses.all(pull_request_id=pull_request_id, answered=False)
        faults = attempt_each(*(partial(self._answer, each) for each in unanswered))
        if faults:
            wait = faults[-1].retry_after if isinstance(faults[-1], Unavailable) else None
            raise Unavailable(" ".join(map(str, faults)), retry_after=wait)

    def _answer(self, summons: Summons) -> None:
        if summons.stage == "new":
            return
        summonses = self._store.summonses
        repository = self._store.repositories.get(summons.repository_id)
        posts = Writer(self._github, repository, summons.number)
        if not summons.acknowledged:
            _react(posts, summons, "-1" if summons.stage == "denied" else "eyes")
            summonses.update(summons.id, acknowledged=True, answered=summons.stage == "denied")
        found = (self._store.commands.last(id=id) for id in summons.command_ids)
        commands = [command for command in found if command]
        if summons.stage == "obeyed" and all(each.status != "pending" for each in commands):
            self._conclude(posts, summons, commands)
            summonses.update(summons.id, answered=True)

    def _conclude(self, posts: Writer, summons: Summons, commands: list[Command]) -> None:
        failed = [each for each in commands if each.status == "failed"]
        errors = [each.error for each in failed if each.error and not self._explained(each)]
        if errors or summons.refusal or summons.needs_help:
            # An earlier try may have posted it, and lost GitHub's answer.
            with suppress(NotFound):
                if not posts.find_comment(reply_marker(summons)):
                    posts.create_comment(render_reply(summons, errors))
        else:
            _react(posts, summons, "confused" if failed else "rocket")

    def _explained(self, command: Command) -> bool:
        """The status comment tells of a deploy that failed."""
        return bool(self._store.deploys.count(id=command.deploy_id, status="failed"))


def _react(posts: Writer, summons: Summons, reaction: Reaction) -> None:
    # Its writer may have deleted it.
    with suppress(NotFound):
        if summons.comment_id:
            posts.react(summons.comment_id, reaction)
