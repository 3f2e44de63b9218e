"""Pull requests: what the code host has said of them, and what it has been told."""

from typing import Literal

from pydantic import Field

from previewer.server.model.data import Fate
from previewer.server.model.record import Record, Value, new_id
from previewer.server.model.workload import Provenance


class Delivery(Record):
    """A webhook that was accepted. Its id is the code host's, so a redelivery is recognised."""

    event: str
    repository_id: str
    number: int | None = None
    # The webhook's sender, if the webhook announces a new head.
    pusher: str | None = None
    handled: bool = False


class PullRequest(Record):
    """A pull request as last read from the code host."""

    repository_id: str
    number: int
    open: bool
    head_sha: str
    # The branch that it is to be merged into. Empty if it was last read by release 0.2.
    base_branch: str = ""
    # Anyone can have written the next three fields.
    title: str = ""
    branch: str = ""
    author: str = ""
    # A digest of the inputs of the last verdict. None forces the pull request to be judged again.
    fingerprint: str | None = None
    # Why its head has no preview, if it asked for one.
    refusal: str | None = None
    refusal_is_fault: bool = False
    # The head at which a person removed its preview. Only a push or a command brings it back.
    dismissed_sha: str | None = None
    provenance: Provenance = "team"
    isolated: bool = False
    # The newest commit of a fork that may be built.
    approved_sha: str | None = None


def pull_request_id(repository_id: str, number: int) -> str:
    return f"{repository_id}#{number}"


def split_pull_request_id(id: str) -> tuple[str, int]:
    repository_id, _, number = id.partition("#")
    return repository_id, int(number)


class SlashCommand(Record):
    """A comment with `/preview` commands. Its id is the code host's, so a redelivery is recognised.

    A press of the check's button is one too, with no comment to react to.
    """

    repository_id: str
    number: int
    pull_request_id: str
    author: str
    lines: tuple[str, ...]
    stage: Literal["new", "denied", "allowed", "obeyed"] = "new"
    # The outcome of carrying out the commands.
    command_ids: tuple[str, ...] = ()
    refusal: str | None = None
    needs_help: bool = False
    # What was forecast for the data, if any was to be taken away.
    fate: Fate | None = None
    # Whether the code host shows the first reaction, the forecast, and the final answer.
    acknowledged: bool = False
    foretold: bool = False
    answered: bool = False

    @property
    def comment_id(self) -> int | None:
        return int(self.id) if self.id.isdecimal() else None


class Posted(Value):
    """A check or a deployment on the code host.

    It is recorded before it is sent, so the code host may lack it.
    """

    sha: str
    # Sent with the request, so that the object can be found again if the answer is lost.
    key: str = Field(default_factory=new_id)
    id: int | None = None
    # A digest of what the code host shows. None while that is unknown.
    digest: str | None = None
    finished: bool = False


class PostedState(Record):
    """What the code host has been told about the pull request with the same id."""

    comment_id: int | None = None
    comment_digest: str | None = None
    check_run: Posted | None = None
    # The deployments that are not yet marked inactive.
    deployments: tuple[Posted, ...] = ()
    # Set before each change, and cleared when the code host has caught up.
    stale: bool = True
