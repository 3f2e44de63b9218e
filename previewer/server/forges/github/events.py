"""GitHub's webhooks, and what each one asks previewer to look at."""

import re

from pydantic import BaseModel, Field

from previewer.server.forges import slash
from previewer.server.forges.events import (
    CommentEvent,
    Event,
    InstallationEvent,
    RepositoryEvent,
    Webhooks,
    branch_event,
    command_event,
    commands_in,
    read_payload,
)
from previewer.server.forges.fields import BranchName, Identified, Number
from previewer.server.forges.github.schemas import Comment, Repo, User
from previewer.server.forges.github.writer import APPROVE
from previewer.server.model import now

_PULL_REQUEST_ACTIONS = {
    "opened",
    "reopened",
    "synchronize",
    "closed",
    "labeled",
    "unlabeled",
    "ready_for_review",
    "converted_to_draft",
    "edited",
}


class _Action(BaseModel):
    action: str


class _Payload(BaseModel):
    repository: Repo | None = None
    installation: Identified | None = None


class _PullRequest(_Payload):
    action: str
    repository: Repo
    number: Number
    sender: User | None = None


class _Issue(BaseModel):
    number: Number
    pull_request: object = None


class _IssueComment(_Payload):
    repository: Repo
    issue: _Issue
    comment: Comment


class _CheckRun(Identified):
    head_sha: str = Field(pattern=r"^[0-9a-f]{40}$")
    external_id: str | None = None


class _Button(BaseModel):
    identifier: str


class _ButtonPress(_Payload):
    repository: Repo
    check_run: _CheckRun
    # None for "Re-run".
    requested_action: _Button | None = None
    sender: User


class _Numbered(BaseModel):
    number: Number


class _CheckSuite(BaseModel):
    head_sha: str = Field(pattern=r"^[0-9a-f]{40}$")
    # GitHub leaves out those of forks.
    pull_requests: list[_Numbered] = []


class _SuiteRerun(_Payload):
    repository: Repo
    check_suite: _CheckSuite
    sender: User


class _Push(_Payload):
    repository: Repo
    ref: BranchName


class _Installation(BaseModel):
    installation: Identified
    repositories: list[Identified] = []
    repositories_added: list[Identified] = []
    repositories_removed: list[Identified] = []


def _parse(name: str, body: bytes) -> Event | None:
    match name:
        case "pull_request" if read_payload(_Action, body).action in _PULL_REQUEST_ACTIONS:
            pull = read_payload(_PullRequest, body)
            pushed = pull.action in ("opened", "synchronize")
            return _repository_event(
                pull, pull.number, pull.sender.login if pushed and pull.sender else None
            )
        case "issue_comment" if read_payload(_Action, body).action == "created":
            return _issue_comment_event(read_payload(_IssueComment, body))
        case "check_run" if read_payload(_Action, body).action in (
            "requested_action",
            "rerequested",
        ):
            return _button_event(
                read_payload(_ButtonPress, body), read_payload(_Action, body).action
            )
        case "check_suite" if read_payload(_Action, body).action == "rerequested":
            suite = (rerun := read_payload(_SuiteRerun, body)).check_suite
            numbers = [each.number for each in suite.pull_requests]
            return _rerun_event(rerun, numbers[0], suite.head_sha) if numbers else None
        case "push":
            # A branch's deletion is a push too.
            push = read_payload(_Push, body)
            event = _repository_event(push)
            return branch_event(event.repository, push.ref) if event else None
        case "repository" | "ping":
            return _repository_event(read_payload(_Payload, body))
        case "installation" | "installation_repositories":
            change = read_payload(_Installation, body)
            named = change.repositories + change.repositories_added + change.repositories_removed
            return InstallationEvent(change.installation.id, tuple(str(each.id) for each in named))
    return None


def _repository_event(
    payload: _Payload, number: int | None = None, pusher: str | None = None
) -> RepositoryEvent | None:
    if payload.repository is None:
        return None
    installation_id = payload.installation.id if payload.installation else None
    return RepositoryEvent(payload.repository.record(installation_id, now()), number, pusher)


def _issue_comment_event(payload: _IssueComment) -> CommentEvent | None:
    event = _repository_event(payload)
    if event is None or payload.issue.pull_request is None:
        return None
    return commands_in(event.repository, payload.issue.number, payload.comment.as_comment())


def _button_event(payload: _ButtonPress, action: str) -> CommentEvent | None:
    """Turn a press of a check's button into a `/preview deploy` of the check's commit."""
    run, button = payload.check_run, payload.requested_action
    if not (key := re.fullmatch(r"([0-9]{1,9})-[0-9a-f]+", run.external_id or "")):
        return None
    if action == "rerequested":
        return _rerun_event(payload, int(key[1]), run.head_sha)
    if button is None or button.identifier != APPROVE:
        return None
    id, line = f"button-{run.id}-{payload.sender.login}", f"{slash.PREFIX} deploy {run.head_sha}"
    return _press_event(payload, int(key[1]), id, line)


def _rerun_event(payload: _ButtonPress | _SuiteRerun, number: int, sha: str) -> CommentEvent | None:
    """Turn a re-run of a check into a `/preview deploy` of the shortened commit.

    A shortened commit can be deployed again, but approves nothing. The inbox gives the comment an
    id.
    """
    return _press_event(payload, number, "", f"{slash.PREFIX} deploy {sha[:12]}")


def _press_event(
    payload: _ButtonPress | _SuiteRerun, number: int, id: str, line: str
) -> CommentEvent | None:
    if payload.sender.type == "Bot" or not (event := _repository_event(payload)):
        return None
    return command_event(event.repository, number, id, payload.sender.login, (line,))


WEBHOOKS = Webhooks("X-GitHub-Delivery", "X-GitHub-Event", _parse)
