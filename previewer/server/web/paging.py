"""Going through the previews that a caller may read, a few at a time."""

import asyncio
from collections.abc import AsyncIterator

from previewer.server.model import Preview
from previewer.server.previews.lookup import PreviewLookup, no_preview
from previewer.server.web.access import Access


async def readable_batches(
    lookup: PreviewLookup, access: Access, size: int, before: str | None, *, closed: bool
) -> AsyncIterator[list[Preview]]:
    """Yield batches of previews, the newest first, beginning after the one named `before`."""
    last = lookup.named(before) if before else None
    if before and not (last and await access.may("read", last)):
        raise no_preview(before)
    last_id = last.id if last else None
    while batch := await asyncio.to_thread(lookup.page, size, last_id, closed=closed):
        yield await access.only_readable(batch)
        last_id = batch[-1].id
