"""When an unused preview falls asleep, and when it expires. Pure."""

from datetime import datetime

from previewer.common.config.project import PreviewOptions
from previewer.common.config.settings import Limits
from previewer.server.model import Phase, Preview


def sleeps_at(preview: Preview, limits: Limits, last_used: datetime | None) -> datetime:
    since = max(preview.active_at, last_used or preview.active_at)
    return since + min(_options(preview).sleep_after, limits.sleep_after)


def expires_at(
    preview: Preview, limits: Limits, last_visit: datetime | None = None
) -> datetime | None:
    exempt = preview.spec.pinned or preview.status.phase in (Phase.EXPIRED, Phase.FROZEN)
    if exempt or preview.branch_id or preview.spec.closed_at or preview.spec.sha is None:
        return None
    since = max(preview.active_at, last_visit or preview.active_at)
    return since + min(_options(preview).expire_after, limits.expire_after)


def _options(preview: Preview) -> PreviewOptions:
    release = preview.status.release
    return release.project.preview if release else PreviewOptions()
