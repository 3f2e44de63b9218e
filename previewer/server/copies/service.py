"""Making copies: the checks, the limits, and where their data comes from."""

from contextlib import ExitStack
from dataclasses import dataclass

from previewer.common.errors import Conflict
from previewer.server.auth.callers import Caller
from previewer.server.copies.catalog import Batch, Copies, Copy
from previewer.server.copies.names import CopyNames
from previewer.server.copies.snapshots import Snapshots, check_not_rolled_back
from previewer.server.model import Checkpoint, Phase, Preview, new_id
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.validation import check_command, require_data
from previewer.server.store import Store

MOST_OF_PREVIEW, MOST_OF_SERVER = 8, 32
# Strangers' pushes start test runs too, and must leave room for the team's.
MOST_ISOLATED = MOST_OF_SERVER // 2


@dataclass(frozen=True, kw_only=True)
class CopyService:
    store: Store
    previews: PreviewRecords
    copies: Copies
    names: CopyNames
    snapshots: Snapshots

    def make(
        self,
        preview_id: str,
        maker: Caller,
        count: int,
        checkpoint: Checkpoint | None = None,
        *,
        fresh: bool = False,
    ) -> list[Copy]:
        """Have copies started from a checkpoint, from fresh data, or else from the preview."""
        # The transaction also keeps two requests from taking the same places and names.
        with ExitStack() as afterwards, self.store.transaction():
            preview = self.store.previews.get(preview_id)
            check_command(self.store, self.previews, preview, "test", "")
            self._check_room(preview, count)
            release = checkpoint.release if checkpoint else require_data(preview)
            # A copy of the preview waits for a running deploy, and is checked after that.
            if fresh or not (checkpoint or preview.status.phase is Phase.DEPLOYING):
                check_not_rolled_back(self.store, preview)
            hosts = self.names.choose(preview, release, count)
            if checkpoint:
                snapshot_id = checkpoint.id
            else:
                command = None if fresh else self.previews.command(preview, "test", by=maker.name)
                self.snapshots.hold(snapshot_id := command.id if command else new_id())
            batch = Batch(
                preview_id=preview.id,
                maker=maker,
                source="checkpoint" if checkpoint else "fresh" if fresh else "preview",
                snapshot_id=snapshot_id,
                release=release,
                has_snapshot=checkpoint is not None,
            )
            batch.copies += [Copy(batch=batch, hosts=each) for each in hosts]
            self.copies.add(batch.copies)
            # Even if the commit fails, since only a copy's worker gives up its place.
            afterwards.callback(self.copies.call_workers, batch.copies)
        return batch.copies

    def _check_room(self, preview: Preview, count: int) -> None:
        owners = [self.store.previews.get(e.batch.preview_id) for e in self.copies.with_machines()]
        limits = [
            (preview.name, sum(each.id == preview.id for each in owners), MOST_OF_PREVIEW),
            ("The server", len(owners), MOST_OF_SERVER),
        ]
        if preview.isolated:
            limits.append(("Isolated code", sum(each.isolated for each in owners), MOST_ISOLATED))
        for who, held, most in limits:
            if held + count > most:
                raise Conflict(
                    f"{who} may have {most} test copies at a time, and has {held}.",
                    "Ask for fewer, or wait for a run to end.",
                )
