"""Webhook deliveries: their signature, and what they ask previewer to look at."""

import hmac
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import parse_qs

from pydantic import BaseModel, ValidationError

from previewer.common.errors import Invalid
from previewer.server.forges import slash
from previewer.server.forges.reader import Comment
from previewer.server.model import Repository, SlashCommand, pull_request_id

P = TypeVar("P", bound=BaseModel)

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
SIGNATURE_HEADER = "X-Hub-Signature-256"


@dataclass(frozen=True)
class RepositoryEvent:
    repository: Repository
    # The pull request's number, or None if the event concerns them all.
    number: int | None
    pusher: str | None = None


@dataclass(frozen=True)
class BranchEvent:
    """A branch other than the default was made, pushed to or deleted."""

    repository: Repository
    branch: str


@dataclass(frozen=True)
class InstallationEvent:
    """An App gained or lost repositories, of which too little is said to store new ones."""

    installation_id: int
    repository_ids: tuple[str, ...]


@dataclass(frozen=True)
class CommentEvent:
    repository: Repository
    comment: SlashCommand


Event = RepositoryEvent | BranchEvent | InstallationEvent | CommentEvent


@dataclass(frozen=True)
class Webhooks:
    """How one code host writes its webhooks."""

    delivery_header: str
    event_header: str
    parse_json: Callable[[str, bytes], Event | None]

    def parse(self, name: str, content_type: str, body: bytes) -> Event | None:
        """Parse a webhook's body. Return None for an event that cannot affect a preview."""
        if content_type == FORM:
            body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
        elif content_type != JSON:
            raise Invalid("The webhook's content type is not supported.", f"Use {JSON} or {FORM}.")
        return self.parse_json(name, body)


class Signature:
    """The check of a webhook's signature, on a body that is fed to it piece by piece."""

    def __init__(self, secret: str, claimed: str) -> None:
        self._mac = hmac.new(secret.encode(), digestmod="sha256")
        self._claimed = claimed

    def feed(self, data: bytes) -> None:
        self._mac.update(data)

    def matches(self) -> bool:
        expected = f"sha256={self._mac.hexdigest()}"
        return self._claimed.isascii() and hmac.compare_digest(expected, self._claimed)


def branch_event(repository: Repository, ref: str) -> RepositoryEvent | BranchEvent | None:
    """Return the event for a change to a ref. A tag has none."""
    if (branch := ref.removeprefix("refs/heads/")) == ref:
        return None
    if branch == repository.default_branch:
        return RepositoryEvent(repository, None)
    return BranchEvent(repository, branch)


def commands_in(repository: Repository, number: int, comment: Comment) -> CommentEvent | None:
    if comment.author is None or comment.bot or not (lines := slash.command_lines(comment.body)):
        return None
    return command_event(repository, number, str(comment.id), comment.author, lines)


def command_event(
    repository: Repository, number: int, id: str, author: str, lines: Sequence[str]
) -> CommentEvent:
    comment = SlashCommand(
        id=id,
        repository_id=repository.id,
        number=number,
        pull_request_id=pull_request_id(repository.id, number),
        author=author,
        lines=tuple(lines),
    )
    return CommentEvent(repository, comment)


def read_payload(shape: type[P], body: bytes) -> P:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "payload"
        raise Invalid(
            f"The webhook is malformed ({where}: {fault['msg']}).",
            "Check that nothing between the code host and previewer rewrites it.",
        ) from None
