"""What closing and reopening a pull request or a branch ask of its preview, in a transaction."""

from previewer.common.names import MAX_NAME, slug
from previewer.server.model import Phase, Preview, now
from previewer.server.previews import spec
from previewer.server.previews.records import PreviewRecords


def close(previews: PreviewRecords, preview: Preview) -> None:
    """Close the preview, so that its machine is removed and its data waits."""
    if preview.spec.closed_at is None:
        previews.wait_from(preview.id, previews.want(preview.id, spec.closed).spec.closed_at)
        previews.add_event(preview.id, "closed")


def reopen(previews: PreviewRecords, preview: Preview) -> Preview:
    """Reopen a closed preview. Without its machine it is suspended, until `admit` lets it in."""
    previews.add_event(preview.id, "reopened")
    previews.touch(preview.id)
    renew_wait(previews, preview)
    if preview.status.phase is Phase.EXPIRED and preview.spec.sha:
        previews.want(preview.id, spec.recalled)
    return previews.want(preview.id, spec.reopened)


def admit(previews: PreviewRecords, preview: Preview, sha: str | None) -> None:
    """End any suspension, and want this commit. A preview that gets a machine again needs room."""
    status, wanted = preview.status, preview.spec
    with previews.store.transaction():
        if wanted.suspended and status.phase is Phase.EXPIRED and not preview.settled:
            previews.check_room(preview.provenance)
            if status.restored and status.fallback and sha == wanted.sha:
                # A deploy would run the migrations that the restore had undone.
                previews.command(preview, "restore", status.fallback)
        preview = previews.want(preview.id, spec.suspended, False)
        if sha:
            previews.push(preview, sha)


def renew_wait(previews: PreviewRecords, preview: Preview) -> None:
    """Give waiting data the full time again: someone wants it back, and may be refused for now."""
    if preview.status.phase is Phase.EXPIRED and preview.waiting_since:
        previews.wait_from(preview.id, now())


def set_aside(previews: PreviewRecords, preview: Preview) -> Preview:
    """Close the preview under another name, although its pull request is open."""
    close(previews, preview)
    return previews.detach(preview, f"{slug(preview.name, MAX_NAME - 7)}-{preview.id[:6]}")
