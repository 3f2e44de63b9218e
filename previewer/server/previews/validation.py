"""The checks of whether a preview can take a command."""

from previewer.common.errors import Conflict, Invalid, NotFound
from previewer.common.names import check_checkpoint_name, check_name
from previewer.server.model import (
    DEPLOYING_COMMANDS,
    ORPHAN_ORIGIN,
    CommandKind,
    Phase,
    Preview,
    Release,
)
from previewer.server.previews import checkpoints
from previewer.server.previews.decide import THAWING_COMMANDS
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.summary import how_to_reopen
from previewer.server.store import Store


def check_command(
    store: Store,
    previews: PreviewRecords,
    preview: Preview,
    kind: CommandKind,
    name: str,
    checkpoint: str | None = None,
) -> None:
    """Refuse a command that cannot work. This runs when it arrives, and again in its turn."""
    status = preview.status
    # A command from before the close may still save the machine, until the machine has gone.
    allowed_when_closed = (
        "clone",
        "remove_checkpoint",
        *(("checkpoint", "report") if status.release else ()),
    )
    if preview.spec.closed_at and kind not in allowed_when_closed:
        raise Conflict(
            f"{preview.name} is closed, so it gets no machine.",
            f"{how_to_reopen(preview)}, or copy its data with `previewer clone`.",
        )
    if kind in DEPLOYING_COMMANDS and preview.spec.suspended and preview.branch_id:
        raise Conflict(
            "Its branch gets no deploys for now.", "The status of its newest commit says why."
        )
    if kind in DEPLOYING_COMMANDS and preview.spec.suspended:
        raise Conflict(
            "Its pull request no longer passes the filters, so it gets no deploys.",
            "The comment on the pull request says why.",
        )
    if status.unavailable_since and kind != "reset":
        raise Conflict(
            f"The node of {preview.name} is unreachable.",
            "Wait for it. In a fleet, `reset` builds the preview elsewhere, without its data.",
        )
    if preview.spec.sha is None:
        raise Conflict(
            "No commit of this fork has been approved.", "The comment on its pull request says how."
        )
    if (
        preview.origin == ORPHAN_ORIGIN
        and not preview.spec.start
        and kind in (*DEPLOYING_COMMANDS, "clone", "restart")
    ):
        raise Conflict(
            f"{preview.name} was adopted, so the server has no commit to deploy on it.",
            "Copy its data out with `previewer exec`.",
        )
    if status.phase is Phase.FROZEN and kind not in THAWING_COMMANDS:
        raise Conflict(status.fault or "")
    if status.phase is Phase.EXPIRED and kind in THAWING_COMMANDS:
        previews.check_room(preview.provenance, origin=preview.origin)
    if checkpoint and kind != "clone":
        raise Invalid(f"The command {kind} takes no checkpoint.", "Leave it out.")
    needed = name if kind in ("restore", "remove_checkpoint", "diff") else checkpoint
    # A command that is still waiting may be about to save the checkpoint.
    if needed is not None and not store.commands.count(owner_id=preview.id, status="pending"):
        checkpoints.find(store, preview, needed)
    if kind == "clone":
        previews.check_room(preview.provenance, check_name(name), preview.origin)
    elif kind == "restart":
        if name and status.release:
            check_process(preview, name)
    elif kind == "checkpoint":
        checkpoints.check_may_save(store, preview, check_checkpoint_name(name))
    elif name and needed is None:
        raise Invalid(f"The command {kind} takes no name.", "Leave it out.")


def check_process(preview: Preview, name: str) -> None:
    if name not in preview.processes:
        known = ", ".join(preview.processes) or "none"
        raise NotFound(f"{preview.name} has no process {name[:80]}.", f"It has {known}.")


def require_data(preview: Preview) -> Release:
    """Return the release on the preview's machine, or say why it has none."""
    if preview.status.phase is Phase.EXPIRED:
        raise Conflict(f"{preview.name} has expired.", "`previewer wake` brings it back.")
    if preview.status.release is None:
        raise Conflict(f"{preview.name} has no data yet.", "Wait until a deploy has succeeded.")
    return preview.status.release
