"""Why a preview does not answer, in as much detail as its visitor may know."""

from contextlib import suppress
from dataclasses import dataclass, replace

from aiohttp import web

from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.server.auth.callers import Caller
from previewer.server.gateway import pages
from previewer.server.gateway.guard import Guard
from previewer.server.gateway.pages import Page
from previewer.server.gateway.visit import Visit
from previewer.server.model import Preview, PullRequest
from previewer.server.previews.retention import data_ends_at, may_end_early, moment
from previewer.server.previews.summary import State, summarize
from previewer.server.store import Store
from previewer.server.store.privacy import privacy_of

_PAGES = {
    State.WAITING: pages.DEPLOYING,
    State.DEPLOYING: pages.DEPLOYING,
    State.FAILED: pages.FAILED,
    State.EXPIRED: pages.EXPIRED,
}
# The pages of a preview whose data waits.
_WAITING = (pages.CLOSED, pages.BRANCH_CLOSED, pages.EXPIRED)


def page_for(preview: Preview) -> Page | None:
    """Return the page that says why a preview does not serve, or None if it serves or can wake."""
    summary = summarize(preview)
    if summary.headline == "removed":
        return pages.GONE
    if summary.headline == "closed":
        return pages.closed(preview)
    if not summary.available:
        return pages.UNAVAILABLE
    if summary.headline == "unapproved":
        return pages.UNAPPROVED
    if summary.halted:
        return pages.HALTED
    if preview.spec.suspended and not summary.serving:
        return pages.BRANCH_SUSPENDED if preview.branch_id else pages.SUSPENDED
    return _PAGES.get(summary.state)


def has_ended(preview: Preview) -> bool:
    """Whether no wait can bring an answer from the preview's own machine."""
    return page_for(preview) in (pages.GONE, pages.FAILED, *_WAITING)


@dataclass(frozen=True)
class Notices:
    settings: Settings
    store: Store
    guard: Guard

    async def respond(self, visit: Visit, page: Page) -> web.Response:
        request, preview = (
            visit.request,
            self.store.previews.last(id=visit.preview.id) or visit.preview,
        )
        pull = self.store.pull_requests.last(id=preview.pull_request_id)
        page, links = self._in_detail(page, preview, pull), {}
        if page.logs:
            links["See its page in the dashboard"] = f"{self.settings.url}/previews/{preview.name}"
        if pull and (url := await self.pull_request_url(await self.guard.visitor(visit), preview)):
            links["See the pull request"] = url
            if page is pages.SUSPENDED and pull.refusal and not pull.refusal_is_fault:
                page = replace(page, advice=pull.refusal)
        return pages.respond(request, page, preview, links)

    def _in_detail(self, page: Page, preview: Preview, pull: PullRequest | None) -> Page:
        if page is pages.GONE and pull:
            return pages.DISMISSED if pull.open else pages.PURGED
        if page is pages.GONE and (branch := self.store.branches.last(id=preview.branch_id)):
            return pages.BRANCH_DISMISSED if branch.open else pages.BRANCH_PURGED
        if page is pages.NOT_ANSWERING and preview.status.looping:
            return pages.CRASHING
        if page in _WAITING:
            return replace(page, advice=f"{page.advice} {self._of_its_data(preview)}")
        return page

    def _of_its_data(self, preview: Preview) -> str:
        if preview.held and preview.branch_id and not preview.spec.closed_at:
            return "Its data waits for as long as its branch exists."
        if not (preview.held and (ends_at := data_ends_at(preview, self.settings.limits))):
            return "It has no data waiting."
        unused = may_end_early(preview, self.store.checkpoints.all(preview_id=preview.id))
        sooner = ", or until the server needs the room, as nobody has used it" if unused else ""
        reopened = "with the branch" if preview.branch_id else "if the pull request is reopened"
        way_back = reopened if preview.spec.closed_at else "with it"
        return f"Its data waits until {moment(ends_at)}{sooner}, and comes back {way_back}."

    async def pull_request_url(self, visitor: Caller, preview: Preview) -> str | None:
        repository = self.store.repository_of(preview.origin)
        if not (repository and preview.number and await self.may_see_source(visitor, preview)):
            return None
        forge = self.settings.forge
        return f"{repository.web_url}/{forge.pull_path}/{preview.number}" if forge else None

    async def may_read_output(self, visitor: Caller, preview: Preview) -> bool:
        """Whether the visitor may read a command's errors, as they may the preview's logs."""
        if await visitor.may_open(preview):
            return True
        is_posted = privacy_of(self.settings, self.store, preview).withheld is None
        return is_posted and await self.may_see_source(visitor, preview)

    async def may_see_source(self, visitor: Caller, preview: Preview) -> bool:
        """Whether the visitor may see the repository. A public preview's can be private."""
        if (repository := self.store.repository_of(preview.origin)) and repository.private:
            with suppress(PreviewerError):
                return await visitor.may("read", preview.origin)
            return False
        return True
