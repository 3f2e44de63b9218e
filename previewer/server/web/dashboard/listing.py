"""The list of previews, and its search."""

import asyncio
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
from previewer.server.web.presenter import Presenter, PreviewJson
from previewer.server.web.routing import Routes

CLOSED, TROUBLE = "closed", "trouble"

routes = Routes()


class Search(inputs.Input):
    q: str = ""
    repository: str = ""
    author: str = ""
    state: str = ""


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
        facts = (preview["name"], self.title, self.branch, self.author, preview["wanted_sha"])
        text = f"{' '.join(filter(None, facts))} {self.repository}#{preview['pull_request'] or ''}"
        states = (preview["state"], condition.word, TROUBLE if condition.troubles else "")
        return (
            all(word in text.casefold() for word in search.q.casefold().split())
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
    listed = await asyncio.to_thread(lookup.closed if closed else lookup.listed)
    readable = (await access.only("read", listed))[::-1]
    whole = await asyncio.to_thread(
        lambda: [row_of(each, store, present, conditions) for each in readable]
    )
    rows = [
        row if await access.sees_details(each) else row.outline()
        for row, each in zip(whole, readable, strict=True)
    ]

    def page() -> web.Response:
        choices = {
            "repository": _distinct([search.repository, *(each.repository for each in rows)]),
            "author": _distinct([search.author, *(each.author for each in rows)]),
            "state": [*State, "queued", CLOSED, TROUBLE],
        }
        found = [each for each in rows if each.fits(search)]
        return render(
            request, "previews.html", rows=found, total=len(rows), search=search, choices=choices
        )

    return await asyncio.to_thread(page)


def _distinct(names: list[str]) -> list[str]:
    return sorted(set(filter(None, names)), key=str.casefold)
