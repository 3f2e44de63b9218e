"""What the browser saw of a page. All of it comes from a guest, and so has limits."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

Width = Literal["desktop", "phone"]
# The window's size in pixels. A picture is as wide, and as high as the page up to MAX_HEIGHT.
WINDOWS: dict[Width, tuple[int, int]] = {"desktop": (1280, 800), "phone": (390, 844)}
MAX_HEIGHT = 4000
# page.js keeps to these.
MAX_LINES, MAX_LINE, MAX_LINKS, MAX_URL = 1500, 1000, 500, 1000

_Coordinate = Annotated[int, Field(ge=0, le=10**7)]
_Url = Annotated[str, Field(max_length=MAX_URL)]


class Box(NamedTuple):
    left: _Coordinate
    top: _Coordinate
    right: _Coordinate
    bottom: _Coordinate


class Line(NamedTuple):
    """The text of one block, such as a paragraph or a table's cell."""

    text: Annotated[str, Field(max_length=MAX_LINE)]
    box: Box


class Layout(BaseModel):
    """A page at one width, as page.js describes it."""

    url: _Url
    height: _Coordinate
    # How much further a pane scrolls that takes up most of the window.
    hidden: _Coordinate = 0
    lines: list[Line] = Field(max_length=MAX_LINES)
    # Images, canvases, videos and frames; and the parts that never came to rest.
    media: list[Box] = Field(max_length=MAX_LINES)
    moving: list[Box] = Field(max_length=MAX_LINES)
    links: list[_Url] = Field(max_length=MAX_LINKS)


class Shot(NamedTuple):
    layout: Layout
    # A PNG file that is named by its content. None if the tour takes no pictures.
    picture: Path | None


class Problem(NamedTuple):
    text: str
    # Whether it is an uncaught exception, or a failed request to the app itself.
    is_grave: bool


@dataclass(frozen=True)
class Capture:
    # The HTTP status of the page, after any redirects. None if it did not load.
    status: int | None
    # The URL at which the browser ended, if that is another page.
    leads_to: str | None = None
    problems: tuple[Problem, ...] = ()
    # By URL, the status of each request that its scripts made to the app.
    calls: dict[str, int] = field(default_factory=dict)
    # Empty for a download, or a redirect.
    shots: dict[Width, Shot] = field(default_factory=dict)

    @property
    def links(self) -> list[str]:
        if self.leads_to:
            return [self.leads_to]
        is_page = self.status is not None and self.status < 400
        return [url for each in self.shots.values() for url in each.layout.links if is_page]
