"""Who counts as a preview's reviewer, and so may report a bug on it or use its logins."""

from previewer.common.config.settings import Settings
from previewer.server.auth.callers import Caller
from previewer.server.model import Preview
from previewer.server.store import Store
from previewer.server.store.privacy import logins_are_open, privacy_of


async def is_reviewer(settings: Settings, store: Store, caller: Caller, preview: Preview) -> bool:
    """Whether the caller may open the preview if it is private, or read its repository if not."""
    if await caller.may_open(preview):
        return True
    is_public = not privacy_of(settings, store, preview).is_private
    return is_public and await caller.may("read", preview.origin)


async def may_log_in(settings: Settings, store: Store, caller: Caller, preview: Preview) -> bool:
    """Whether the caller may use the preview's logins, and see what is behind them."""
    is_open = logins_are_open(settings, store, preview)
    return is_open or await is_reviewer(settings, store, caller, preview)
