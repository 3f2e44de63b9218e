"""What migrations did to a preview's databases."""

from typing import Literal

from typing_extensions import TypedDict

from previewer.common.errors import NotFound
from previewer.server.model import BrokenPath, Comparison, DatabaseChange, Preview
from previewer.server.model.comparison import CONVERSIONS, Outcome
from previewer.server.store import Store
from previewer.server.web.access import Access, Readable
from previewer.server.web.routing import Routes

routes = Routes()


class OldCodeJson(TypedDict):
    sha: str
    # The paths that said something, and those that only redirected or were refused.
    tried: int
    inconclusive: int
    failing: int
    # Whether its pages were to be toured, and no browser could run.
    untoured: bool
    # Paths can hold tokens, so these are only for those with write permission.
    paths: list[BrokenPath] | None
    error: str | None


class ComparisonJson(TypedDict):
    id: str
    status: Literal["pending", "measured", "finished"]
    # The worst that became of any value. None while it is pending.
    outcome: Outcome | None
    # None for a base.
    checkpoint: str | None
    sha_before: str | None
    sha_after: str
    seconds: float | None
    error: str | None
    # Whether the preview is isolated, so that its own code could have forged the counts.
    forgeable: bool
    # What was not looked for, if an earlier release measured it.
    caveat: str | None
    accepted_by: str | None
    databases: list[DatabaseChange]
    # What each cause in the columns' `converted_by` means.
    conversions: dict[str, str]
    skipped: list[str]
    old_code: OldCodeJson | None


@routes.get("/previews/{preview}/diff", scope="read")
async def get_diff(preview: Readable, access: Access, store: Store) -> ComparisonJson:
    """Show what a preview's last migration did."""
    own = [each for each in store.comparisons.all(preview_id=preview.id) if each.deploy_id]
    if not own:
        raise NotFound(
            f"No migration has been applied to the data of {preview.name}.",
            "Name a checkpoint, to see what has changed since that.",
        )
    return await _present(own[-1], preview, access)


@routes.get("/comparisons/{id}", scope="read")
async def get_comparison(id: str, access: Access, store: Store) -> ComparisonJson:
    """Show a comparison. One that the command `diff` asked for has that command's id."""
    unknown = NotFound(f"There is no comparison with the id {id[:200]}.", "Ask for a new one.")
    if (comparison := store.comparisons.last(id=id)) is None:
        raise unknown
    preview = store.previews.get(comparison.preview_id)
    await access.require("read", preview, unknown)
    return await _present(comparison, preview, access)


async def _present(comparison: Comparison, preview: Preview, access: Access) -> ComparisonJson:
    await access.require_visit(preview)
    old_code = None
    if old := comparison.old_code:
        paths = list(old.broken) if await access.caller.collaborates_on(preview) else None
        old_code = OldCodeJson(
            sha=old.sha,
            tried=old.tried,
            inconclusive=old.inconclusive,
            failing=len(old.broken),
            untoured=old.untoured,
            paths=paths,
            error=old.error,
        )
    columns = (column for table in comparison.tables for column in table.columns)
    return ComparisonJson(
        id=comparison.id,
        status="finished"
        if comparison.finished
        else "measured"
        if comparison.measured
        else "pending",
        outcome=comparison.outcome if comparison.measured else None,
        checkpoint=comparison.checkpoint,
        sha_before=comparison.before.sha if comparison.before else None,
        sha_after=comparison.after.sha,
        seconds=comparison.seconds,
        error=comparison.error,
        forgeable=preview.isolated,
        caveat=comparison.caveat,
        accepted_by=comparison.accepted_by,
        databases=list(comparison.databases),
        conversions={how: CONVERSIONS[how] for each in columns for how in each.converted_by},
        skipped=list(comparison.skipped),
        old_code=old_code,
    )
