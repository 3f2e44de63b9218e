"""Going through the previews that a caller may read, a few at a time."""

import asyncio
from collections.abc import AsyncIterator

from previewer.server.model import Preview
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.web.access import Access


async def readable_batches(
    lookup: PreviewLookup, access: Access, size: int, before: str | None, *, closed: bool
) -> AsyncIterator[list[Preview]]:
    """Yield them from the newest to the oldest, beginning after the one named `before`."""
    while batch := await asyncio.to_thread(lookup.page, size, before, closed=closed):
        yield await access.only("read", batch)
        before = batch[-1].name
