"""Who may have copies of a preview. This is asked anew for as long as a copy lasts."""

from previewer.server.auth.callers import Caller, Job
from previewer.server.auth.limited import Limited
from previewer.server.model import Checkpoint, Preview


async def may_copy(caller: Caller, preview: Preview) -> bool:
    """Whether the caller may write to the preview, or is a job of its repository.

    A job may open the preview itself, and so learns nothing more from a copy.
    """
    if isinstance(caller, Job):
        return caller.own_pull in (None, preview.number) and await caller.may_open(preview)
    return await caller.may_on("write", preview)


async def may_begin_from(caller: Caller, preview: Preview, checkpoint: Checkpoint) -> bool:
    """Whether the caller may see the checkpoint, which can hold data that was since removed.

    A job may see those that a person has named, and no bug report or automatic one.
    """
    if isinstance(caller, Job):
        return checkpoint.reason == "manual"
    return await caller.may_view(preview, checkpoint.id)


def may_keep(caller: Caller) -> bool:
    """Whether the caller's failed copy may become a checkpoint."""
    return not isinstance(caller, Limited) or "checkpoint" in caller.limits.scopes
