"""Why a preview does not answer, in as much detail as its visitor may know."""

from contextlib import suppress
from dataclasses import dataclass, replace

from aiohttp import web

from previewer.auth.callers import Caller
from previewer.errors import PreviewerError
from previewer.gateway import pages
from previewer.gateway.guard import Guard
from previewer.gateway.pages import Page
from previewer.gateway.visit import Visit
from previewer.model import Preview
from previewer.previews.summary import State, summarize
from previewer.store import Store

_PAGES = {
    State.WAITING: pages.DEPLOYING,
    State.DEPLOYING: pages.DEPLOYING,
    State.FAILED: pages.FAILED,
    State.EXPIRED: pages.EXPIRED,
}


def page_for(preview: Preview) -> Page | None:
    """None if it serves, perhaps after waking."""
    summary = summarize(preview)
    if summary.headline == "removed":
        return pages.GONE
    if not summary.available:
        return pages.UNAVAILABLE
    if summary.headline == "unapproved":
        return pages.UNAPPROVED
    if summary.halted:
        return pages.HALTED
    if preview.spec.suspended and not summary.serving:
        return pages.SUSPENDED
    return _PAGES.get(summary.state)


@dataclass(frozen=True)
class Notices:
    store: Store
    guard: Guard

    async def respond(self, visit: Visit, page: Page) -> web.Response:
        request, preview = visit.request, visit.preview
        pull = self.store.pull_requests.last(id=preview.pull_request_id)
        if pull and page is pages.GONE:
            page = pages.DISMISSED if pull.open else pages.CLOSED
        visitor = await self.guard.visitor(visit)
        if not (pull and (url := await self.pull_request_url(visitor, preview))):
            return pages.respond(request, page, preview)
        if page is pages.SUSPENDED and pull.refusal and not pull.refusal_is_fault:
            page = replace(page, advice=pull.refusal)
        return pages.respond(request, page, preview, {"See the pull request": url})

    async def pull_request_url(self, visitor: Caller, preview: Preview) -> str | None:
        repository = self.store.repository_of(preview.origin)
        if not (repository and preview.number and await self.may_see_source(visitor, preview)):
            return None
        return f"{repository.clone_url.removesuffix('.git')}/pull/{preview.number}"

    async def may_see_source(self, visitor: Caller, preview: Preview) -> bool:
        """A public preview can be a private repository's."""
        if (repository := self.store.repository_of(preview.origin)) and repository.private:
            with suppress(PreviewerError):
                return await visitor.may("read", preview.origin)
            return False
        return True
