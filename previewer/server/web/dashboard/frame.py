"""What each of a preview's pages shows at its top, in preview_frame.html."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from previewer.server.model import ORPHAN_ORIGIN, Preview
from previewer.server.store import Store
from previewer.server.web.access import Access
from previewer.server.web.dashboard.condition import Conditions
from previewer.server.web.dashboard.listing import row_of
from previewer.server.web.dashboard.rendering import render
from previewer.server.web.dashboard.sections import Extensions
from previewer.server.web.presenter import Presenter


@dataclass(frozen=True)
class Frame:
    request: web.Request
    access: Access
    store: Store
    present: Presenter
    conditions: Conditions
    extensions: Extensions

    async def render(
        self, preview: Preview, template: str, status: int = 200, **values: object
    ) -> web.Response:
        repository = self.store.repository_of(preview.origin)
        may_act = await self.access.may("write", preview)

        def page() -> web.Response:
            row = row_of(preview, self.store, self.present, self.conditions)
            return render(
                self.request,
                template,
                status,
                row=row,
                preview=row.preview,
                may_act=may_act,
                features=self.extensions.features,
                adopted=preview.origin == ORPHAN_ORIGIN,
                repository_url=repository and repository.web_url,
                **values,
            )

        return await asyncio.to_thread(page)
