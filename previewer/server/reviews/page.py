"""The reviewer's page /.previewer/changes, and its pictures."""

import asyncio
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.server.auth.reviewers import may_log_in
from previewer.server.gateway import pages
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.notices import Notices
from previewer.server.gateway.onward import way_back
from previewer.server.gateway.pages import Page
from previewer.server.gateway.reviewer import PREFIX
from previewer.server.gateway.visit import Visit
from previewer.server.model import ReviewedPage
from previewer.server.reviews.pictures import Pictures
from previewer.server.store import Store
from previewer.server.store.privacy import viewable_base

PATH = f"{PREFIX}/changes"
PICTURE = {
    "Content-Type": "image/webp",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    **pages.UNSHARED,
}
NO_REVIEW = Page(
    404,
    "quiet",
    "This commit has no review",
    "With the table [review] in previewer.toml, each deploy is followed by one.",
)
NOT_A_REVIEWER = Page(
    403,
    "quiet",
    "This preview's review is for its reviewers",
    "It shows pages behind the app's logins. Log in to previewer, or ask for a share link.",
)


@dataclass(frozen=True, kw_only=True)
class ChangesPage:
    settings: Settings
    store: Store
    guard: Guard
    notices: Notices
    pictures: Pictures

    async def overview(self, visit: Visit, path: str) -> dict[str, object]:
        review = self.store.review_of(visit.preview)
        return {"review": review.summary if review and not review.skipped else None}

    async def find(self, visit: Visit, parts: list[str]) -> web.Response | None:
        if parts[:1] != ["changes"]:
            return None
        request, preview = visit.request, visit.preview
        if visit.view:
            return pages.redirect(visit.address.with_label(preview.name).origin + PATH)
        review, visitor = self.store.review_of(preview), await self.guard.visitor(visit)
        if not await may_log_in(self.settings, self.store, visitor, preview):
            return self.guard.ask_for_login(visit, visitor, NOT_A_REVIEWER)
        match parts[1:]:
            case [] if review:
                return pages.render(
                    "reviews/page.html",
                    preview=preview,
                    review=review,
                    shows_output=await self.notices.may_read_output(visitor, preview),
                    has_pictures=self.pictures.has(review),
                    has_base=viewable_base(self.settings, self.store, preview) is not None,
                    live=lambda page: visit.origin_of(page.label) + page.target,
                    on_base=lambda page: _on_base(visit, page),
                )
            case [id, name] if review and review.id == id:
                if data := await asyncio.to_thread(self.pictures.read, review, name):
                    return web.Response(body=data, headers=PICTURE)
        return pages.respond(request, NO_REVIEW, links=way_back(visit))


def _on_base(visit: Visit, page: ReviewedPage) -> str:
    return f"{visit.origin_of(page.label)}{PREFIX}/base?{urlencode({'next': page.target})}"
