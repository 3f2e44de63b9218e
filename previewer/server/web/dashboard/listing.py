"""The list of previews, and its search."""

import asyncio
import re
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from aiohttp import web

from previewer.server.model import Preview, PullRequest
from previewer.server.previews.lookup import PreviewLookup
from previewer.server.previews.summary import State, Summary, summarize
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

E = TypeVar("E", bound="Entry")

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
class Entry:
    """What a search looks at. It is much cheaper than a row, which only a hit gets."""

    record: Preview
    summary: Summary
    condition: Condition
    repository: str
    title: str
    branch: str
    author: str

    def outline(self) -> Self:
        """Return the entry as it is shown to a reader who may not open the preview."""
        return replace(self, condition=replace(self.condition, troubles=[]))

    def fits(self, search: Search) -> bool:
        preview, condition, serving = self.record, self.condition, self.summary.serving
        states = (self.summary.state, condition.word, TROUBLE if condition.troubles else "")
        facts = [preview.name, self.title, self.branch, self.author, *states]
        facts += [serving.sha if serving else "", preview.spec.sha or ""]
        facts += [each.title for each in condition.troubles]
        text = f"{' '.join(facts)} {self.repository}#{preview.number or ''}"
        return (
            all(word in text.casefold() for word in search.words)
            and search.repository.strip().casefold() in ("", self.repository.casefold())
            and search.author.strip().casefold() in ("", self.author.casefold())
            and search.state.strip().casefold() in ("", *states)
        )


@dataclass(frozen=True)
class Row(Entry):
    preview: PreviewJson

    def outline(self) -> Self:
        return replace(super().outline(), preview=outline_of_preview(self.preview))


def row_of(preview: Preview, store: Store, present: Presenter, conditions: Conditions) -> Row:
    return _row(_entry(preview, store, present, conditions), present)


def _row(entry: Entry, present: Presenter) -> Row:
    return Row(**vars(entry), preview=present.preview(entry.record))


def _entry(preview: Preview, store: Store, present: Presenter, conditions: Conditions) -> Entry:
    head, repository = store.head_of(preview), store.repository_of(preview.origin)
    if isinstance(head, PullRequest):
        source = (head.title, head.branch, head.author)
    else:
        upload = present.upload(preview)
        source = ("", preview.branch or "", (upload and upload["owner"]) or "")
    name = repository.full_name if repository else ""
    return Entry(preview, summarize(preview, head), conditions.of(preview, head), name, *source)


async def _as_allowed(whole: list[E], access: Access) -> list[E]:
    return [each if await access.sees_details(each.record) else each.outline() for each in whole]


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

    async def entries_of(previews: list[Preview]) -> list[Entry]:
        whole = await asyncio.to_thread(
            lambda: [_entry(each, store, present, conditions) for each in previews]
        )
        return await _as_allowed(whole, access)

    # A preview that the search names comes first, and so on no later page.
    named = store.previews.all(name=" ".join(search.words), removed_at=None, closed=closed)
    first = [] if search.before else await entries_of(await access.only_readable(named))
    seen, found = list(first), [each for each in first if each.fits(search)]
    batches = readable_batches(lookup, access, PAGE + 1, search.before, closed=closed)
    while len(found) <= PAGE and (batch := await anext(batches, None)) is not None:
        seen += (entries := await entries_of([each for each in batch if each not in named]))
        found += [each for each in entries if each.fits(search)]
    choices = {
        "repository": _distinct([search.repository, *(each.repository for each in seen)]),
        "author": _distinct([search.author, *(each.author for each in seen)]),
        "state": [*State, "queued", CLOSED, TROUBLE],
    }
    older = found[PAGE:] and request.rel_url.update_query(before=found[PAGE - 1].record.name)
    rows = await asyncio.to_thread(lambda: [_row(each, present) for each in found[:PAGE]])
    return await asyncio.to_thread(
        render,
        request,
        "previews.html",
        rows=await _as_allowed(rows, access),
        total=len(seen),
        older=older,
        search=search,
        choices=choices,
    )


def _distinct(names: list[str]) -> list[str]:
    return sorted(set(filter(None, names)), key=str.casefold)
