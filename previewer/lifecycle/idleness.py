"""When an unused preview falls asleep, and when it expires. Pure."""

from datetime import datetime

from previewer.config.project import PreviewOptions
from previewer.config.settings import Limits
from previewer.model import Preview, State


def sleeps_at(preview: Preview, limits: Limits, last_used: datetime | None) -> datetime:
    since = max(preview.active_at, last_used or preview.active_at)
    return since + min(_options(preview).sleep_after, limits.sleep_after)


def expires_at(preview: Preview, limits: Limits) -> datetime | None:
    holds_nothing = preview.state is State.EXPIRED or preview.wanted_sha is None
    if preview.kept or holds_nothing or preview.source == "base":
        return None
    return preview.active_at + min(_options(preview).expire_after, limits.expire_after)


def _options(preview: Preview) -> PreviewOptions:
    return preview.release.project.preview if preview.release else PreviewOptions()
