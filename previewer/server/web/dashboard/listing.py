"""The list of previews, and its search."""

import asyncio
import re
from dataclasses import dataclass, replace

from aiohttp import web

from previewer.server.model import Preview, PullRequest
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.summary import State
from previewer.server.store import Store
from previewer.server.web import inputs
from previewer.server.web.access import Access
from previewer.server.web.dashboard.condition import Condition, Conditions
from previewer.server.web.dashboard.rendering import render
from previewer.server.web.inputs import PageQuery
from previewer.server.web.outlines import outline_of_preview
from previewer.server.web.paging import readable_batches
from previewer.server.web.presenter import Presenter, PreviewJson
from previewer.server.web.routing import Routes

CLOSED, TROUBLE = "closed", "trouble"
PAGE = 50

routes = Routes()


class Search(inputs.Input):
    q: str = ""
    repository: str = ""
    author: str = ""
    state: str = ""
    # The last preview of the page before.
    before: str = ""

    @property
    def words(self) -> list[str]:
        """The words to look for. A link stands for the preview that it leads to."""
        links = r"https?://(?:[^/\s]+/previews/)?([a-z0-9]+(?:-[a-z0-9]+)*)\S*"
        return re.sub(links, r"\1", self.q.casefold()).split()


@dataclass(frozen=True)
class Row:
    preview: PreviewJson
    condition: Condition
    repository: str
    title: str
    branch: str
    author: str

    def outline(self) -> "Row":
        """Return the row as it is shown to a reader who may not open the preview."""
        condition = replace(self.condition, troubles=[])
        return replace(self, preview=outline_of_preview(self.preview), condition=condition)

    def fits(self, search: Search) -> bool:
        preview, condition = self.preview, self.condition
        states = (preview["state"], condition.word, TROUBLE if condition.troubles else "")
        facts = [preview["name"], self.title, self.branch, self.author, *states]
        facts += [preview["sha"] or "", preview["wanted_sha"] or ""]
        facts += [each.title for each in condition.troubles]
        text = f"{' '.join(facts)} {self.repository}#{preview['pull_request'] or ''}"
        return (
            all(word in text.casefold() for word in search.words)
            and search.repository.strip().casefold() in ("", self.repository.casefold())
            and search.author.strip().casefold() in ("", self.author.casefold())
            and search.state.strip().casefold() in ("", *states)
        )


def row_of(preview: Preview, store: Store, present: Presenter, conditions: Conditions) -> Row:
    head = store.head_of(preview)
    pull = head if isinstance(head, PullRequest) else None
    shown, repository = present.preview(preview), store.repository_of(preview.origin)
    uploader = (shown["upload"] and shown["upload"]["owner"]) or ""
    return Row(
        shown,
        conditions.of(preview, head),
        repository.full_name if repository else "",
        *((pull.title, pull.branch, pull.author) if pull else ("", preview.branch or "", uploader)),
    )


@routes.get("/")
async def list_previews(
    request: web.Request,
    search: PageQuery[Search],
    access: Access,
    lookup: PreviewLookup,
    store: Store,
    present: Presenter,
    conditions: Conditions,
) -> web.Response:
    closed = search.state.strip().casefold() == CLOSED

    async def rows_of(previews: list[Preview]) -> list[Row]:
        whole = await asyncio.to_thread(
            lambda: [row_of(each, store, present, conditions) for each in previews]
        )
        pairs = zip(whole, previews, strict=True)
        return [row if await access.sees_details(each) else row.outline() for row, each in pairs]

    # A preview that the search names comes first, and so on no later page.
    named = store.previews.all(name=" ".join(search.words), removed_at=None, closed=closed)
    first = [] if search.before else await rows_of(await access.only("read", named))
    seen, found = list(first), [each for each in first if each.fits(search)]
    batches = readable_batches(lookup, access, PAGE + 1, search.before, closed=closed)
    while len(found) <= PAGE and (batch := await anext(batches, None)) is not None:
        seen += (rows := await rows_of([each for each in batch if each not in named]))
        found += [each for each in rows if each.fits(search)]
    choices = {
        "repository": _distinct([search.repository, *(each.repository for each in seen)]),
        "author": _distinct([search.author, *(each.author for each in seen)]),
        "state": [*State, "queued", CLOSED, TROUBLE],
    }
    older = found[PAGE:] and request.rel_url.update_query(before=found[PAGE - 1].preview["name"])
    return await asyncio.to_thread(
        render,
        request,
        "previews.html",
        rows=found[:PAGE],
        total=len(seen),
        older=older,
        search=search,
        choices=choices,
    )


def _distinct(names: list[str]) -> list[str]:
    return sorted(set(filter(None, names)), key=str.casefold)
