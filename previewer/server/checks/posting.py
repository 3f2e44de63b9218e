"""Writing a check so that a lost answer or a restart neither loses it nor doubles it."""

import hashlib
from collections.abc import Callable

from previewer.server.forges.writer import CHECK_NAME, Check, Writer
from previewer.server.model import Posted


def located(writer: Writer, posted: Posted, name: str = CHECK_NAME) -> Posted:
    """Return the record with the id of its check run, if the answer that had that was lost."""
    if posted.finished or posted.id is not None:
        return posted
    return posted.model_copy(update={"id": writer.find_check(posted, name)})


def can_show(posted: Posted, wanted: Check) -> bool:
    """Whether the check run can be changed so. A completed one cannot go back to running."""
    return bool(wanted.conclusion) or not posted.finished


def send_check(
    writer: Writer,
    posted: Posted,
    wanted: Check,
    save: Callable[[Posted], object],
    name: str = CHECK_NAME,
) -> None:
    """Have the code host show the check, unless it does. It is saved as unknown meanwhile."""
    if posted.digest != digest(wanted):
        save(posted.model_copy(update={"digest": None, "finished": False}))
        id = writer.set_check(posted, wanted, name)
        shown = {"id": id, "digest": digest(wanted), "finished": bool(wanted.conclusion)}
        save(posted.model_copy(update=shown))


def digest(content: str | Check) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()
