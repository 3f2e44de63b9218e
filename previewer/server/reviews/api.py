"""What a commit has changed on a preview's pages."""

import asyncio

from aiohttp import web
from typing_extensions import TypedDict

from previewer.common.config.settings import Settings
from previewer.common.errors import NotFound
from previewer.server.auth.reviewers import may_log_in
from previewer.server.model import PageChange, Preview, Review
from previewer.server.model.review import ReviewStatus
from previewer.server.reviews.page import PATH, PICTURE
from previewer.server.reviews.pictures import Pictures
from previewer.server.store import Store
from previewer.server.web.access import Access, Readable, lacking
from previewer.server.web.routing import Picture, Routes

routes = Routes()


class PageJson(TypedDict):
    path: str
    # None for a visitor with no login.
    login: str | None
    change: PageChange
    # The link that opens it on the preview, with its login.
    url: str
    # The HTTP status on each side. None if it did not load.
    status_before: int | None
    status_after: int | None
    note: str | None
    # The errors and failed requests that only the commit has.
    problems: list[str]
    # The lines of text that went and came.
    diff: list[str]
    # The names of its pictures, for `GET /previews/{preview}/changes/{id}/{picture}`.
    pictures: list[str]


class ReviewJson(TypedDict):
    id: str
    status: ReviewStatus
    summary: str
    sha_before: str | None
    sha_after: str
    # The page that shows before and after.
    url: str
    error: str | None
    # The gravest come first, and those that are the same last.
    pages: list[PageJson]
    not_covered: list[str]
    seconds: float | None


@routes.get("/previews/{preview}/changes", scope="read")
async def get_changes(
    preview: Readable, access: Access, settings: Settings, store: Store, pictures: Pictures
) -> ReviewJson:
    """Show which pages the preview's commit has changed."""
    review = await _review_for(access, preview, settings, store)
    has_pictures = pictures.has(review)
    pages = [
        PageJson(
            path=each.path,
            login=each.login,
            change=each.change,
            url=settings.preview_url(each.label, preview.isolated) + each.target,
            status_before=each.before,
            status_after=each.after,
            note=each.note,
            problems=list(each.problems),
            diff=list(each.diff),
            pictures=[f"{number}-{name}.webp" for name in each.pictures if has_pictures],
        )
        for number, each in enumerate(review.pages)
    ]
    return ReviewJson(
        id=review.id,
        status=review.status,
        summary=review.summary,
        sha_before=review.before.sha if review.before else None,
        sha_after=review.sha,
        url=settings.preview_url(preview.name, preview.isolated) + PATH,
        error=review.error,
        pages=pages,
        not_covered=list(review.gaps),
        seconds=review.seconds,
    )


@routes.get("/previews/{preview}/changes/{id}/{picture}", scope="read")
async def get_picture(
    preview: Readable,
    id: str,
    picture: str,
    access: Access,
    settings: Settings,
    store: Store,
    pictures: Pictures,
) -> Picture:
    """Get one of a review's pictures, with the changes marked."""
    review = await _review_for(access, preview, settings, store)
    data = await asyncio.to_thread(pictures.read, review, picture) if review.id == id else None
    if data is None:
        raise NotFound("That picture is not kept.", "`previewer changes --json` lists them.")
    return Picture(web.Response(body=data, headers=PICTURE))


async def _review_for(access: Access, preview: Preview, settings: Settings, store: Store) -> Review:
    review = store.review_of(preview)
    if not (
        await may_log_in(settings, store, access.caller, preview)
        and await access.sees_details(preview)
    ):
        raise lacking("write")
    if review is None:
        raise NotFound(
            f"The commit that {preview.name} serves has no review.",
            "Add the table [review] to previewer.toml, and deploy or redeploy it.",
        )
    return review
