"""Putting off a base's build while a preview's first deploy finds out if the commit is sound.

The wait is derived and not stored, so it cannot outlast the preview that it waits for.
"""

from previewer.server.model import Builder, Phase, Preview
from previewer.server.store import Store

_UNPROVEN = (Phase.WAITING, Phase.DEPLOYING, Phase.FAILED)


def awaited_preview(store: Store, builder: Builder) -> Preview | None:
    """Return the preview that a wanted build waits for, if that build has not begun."""
    # Isolated previews may need the hosts that this very build would add to the allowlist.
    if builder.isolated or (builder.settled and not builder.retry_at):
        return None
    asked = store.commands.count(owner_id=builder.id, status="pending")
    if asked or store.deploys.count(owner_id=builder.id, status="running"):
        return None
    previews = store.previews.all(origin=builder.origin, isolated=False, removed_at=None)
    if any(each.status.release and each.status.release.sha == builder.sha for each in previews):
        return None

    def tries_it(preview: Preview) -> bool:
        failed = store.deploys.count(owner_id=preview.id, sha=builder.sha, status="failed")
        return preview.spec.sha == builder.sha or bool(failed)

    return next((each for each in previews if _is_new(each) and tries_it(each)), None)


def _is_new(preview: Preview) -> bool:
    return preview.status.phase in _UNPROVEN and not (preview.held or preview.spec.suspended)
