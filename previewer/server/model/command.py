"""The commands that people give a preview or a builder."""

from datetime import datetime
from typing import Literal

from previewer.server.model.data import Fate
from previewer.server.model.record import Record

CommandKind = Literal[
    "deploy",
    "redeploy",
    "reset",
    "checkpoint",
    "restore",
    "remove_checkpoint",
    "clone",
    "sleep",
    "wake",
    "restart",
    "report",
    "diff",
    "test",
]
DEPLOYING_COMMANDS = ("deploy", "redeploy", "reset")


class Command(Record):
    """A request to a preview or a builder, which only that owner's worker executes."""

    owner_id: str
    kind: CommandKind
    # Who asked. None if previewer itself did.
    actor: str | None = None
    # For a clone: the limited token that asked, and will own the copy.
    token_id: str | None = None
    # The checkpoint that it saves or restores, the copy that it makes, or a process.
    name: str | None = None
    # For a clone: the checkpoint that the copy begins from, if not from the present state.
    checkpoint: str | None = None
    # The preview's generation when the command came, so that a restore overrides no later push.
    generation: int = 0
    # The deploy that is carrying it out, whose log shows its progress.
    deploy_id: str | None = None
    status: Literal["pending", "succeeded", "failed"] = "pending"
    error: str | None = None
    finished_at: datetime | None = None
    # What a deploy or a restore did to the data, once it has.
    fate: Fate | None = None
