"""Step snapshots, which save a machine as it was after a slow step.

If they were shared, one pull request could plant code in another's machine.
"""

from datetime import datetime

from previewer.server.model.record import Record
from previewer.server.model.release import Release


class StepSnapshot(Record):
    """A snapshot from which only its owner may resume. The node knows it by the same id."""

    owner_id: str
    step: str
    # The step's key in the chain of `deploy/chain.py`.
    key: str
    # The release that is checked out, without step keys, since those may be digests of secrets.
    release: Release
    # The steps so far that wrote a base's placeholders, and that each clone must therefore run.
    baked: tuple[str, ...] = ()
    # When the snapshot's first step began, which may have been several attempts ago.
    began_at: datetime
    # False while the snapshot is only intended. The node's copy may then be from a later moment.
    taken: bool = False
