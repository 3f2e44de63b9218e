"""Who counts as a preview's reviewer, and so may report a bug on it or use its logins."""

from previewer.common.config.settings import Settings
from previewer.server.auth.callers import Caller
from previewer.server.model import Preview
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of


async def is_reviewer(settings: Settings, store: Store, caller: Caller, preview: Preview) -> bool:
    """Whether the caller may open the preview if it is private, or read its repository if not."""
    if await caller.may_open(preview):
        return True
    is_public = not privacy_of(settings, store, preview).is_private
    return is_public and await caller.may("read", preview.origin)
