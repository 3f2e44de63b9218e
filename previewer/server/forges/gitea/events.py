"""Gitea's webhooks, and what each one asks previewer to look at."""

from functools import partial

from pydantic import BaseModel

from previewer.common.config.gitea import GiteaSettings
from previewer.server.forges.events import (
    Event,
    RepositoryEvent,
    Webhooks,
    branch_event,
    commands_in,
    read_payload,
)
from previewer.server.forges.fields import BranchName, Number
from previewer.server.forges.gitea.schemas import Comment, Repo, User
from previewer.server.model import now

# What a webhook must subscribe to, by the API's names, each with its name on Gitea's page.
EVENTS = {
    "create": "Create",
    "delete": "Delete",
    "push": "Push",
    "repository": "Repository",
    "pull_request": "Pull Request",
    "pull_request_label": "Pull Request Labeled",
    "pull_request_comment": "Pull Request Comment",
    "pull_request_sync": "Pull Request Synchronized",
}
_PUSHES = ("opened", "synchronized")
# A draft is a title that begins with `WIP:`, so it changes by an edit.
_PULL_REQUEST_ACTIONS = (*_PUSHES, "reopened", "closed", "edited", "label_updated", "label_cleared")


class _Payload(BaseModel):
    repository: Repo


class _PullRequest(_Payload):
    action: str
    number: Number
    sender: User | None = None


class _Issue(BaseModel):
    number: Number


class _IssueComment(_Payload):
    action: str
    is_pull: bool
    issue: _Issue
    comment: Comment


class _Push(_Payload):
    ref: BranchName


class _RefChange(_Push):
    ref_type: str


def webhooks(settings: GiteaSettings) -> Webhooks:
    return Webhooks("X-Gitea-Delivery", "X-Gitea-Event", partial(_parse, settings))


def _parse(settings: GiteaSettings, name: str, body: bytes) -> Event | None:
    match name:
        case "pull_request":
            if (pull := read_payload(_PullRequest, body)).action in _PULL_REQUEST_ACTIONS:
                pusher = pull.sender.login if pull.sender and pull.action in _PUSHES else None
                return RepositoryEvent(pull.repository.record(settings, now()), pull.number, pusher)
        case "issue_comment":
            if (said := read_payload(_IssueComment, body)).is_pull and said.action == "created":
                repository = said.repository.record(settings, now())
                return commands_in(repository, said.issue.number, said.comment.as_comment(settings))
        case "push":
            push = read_payload(_Push, body)
            return branch_event(push.repository.record(settings, now()), push.ref)
        case "create" | "delete":
            if (change := read_payload(_RefChange, body)).ref_type == "branch":
                ref = f"refs/heads/{change.ref.removeprefix('refs/heads/')}"
                return branch_event(change.repository.record(settings, now()), ref)
        case "repository":
            repository = read_payload(_Payload, body).repository.record(settings, now())
            return RepositoryEvent(repository, None)
    return None
