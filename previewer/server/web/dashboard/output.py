"""The page that follows what a preview's processes print."""

import re

from aiohttp import web
from markupsafe import Markup

from previewer.common.config.values import ProcessName
from previewer.common.terminal import plain
from previewer.server.web import inputs
from previewer.server.web.access import Readable
from previewer.server.web.dashboard.colours import Colours
from previewer.server.web.dashboard.frame import Frame
from previewer.server.web.dashboard.rendering import HEADERS, download_headers, script
from previewer.server.web.inputs import PageQuery
from previewer.server.web.process_output import ProcessOutput
from previewer.server.web.routing import PLAIN_TEXT, Routes

LONGEST_LINE = 16 * 1024
MAX_MATCHES = 1000

# What tail prints when it turns to another file, and what s6-log puts before each line.
_HEADING = re.compile(r"==> ([a-z0-9_-]{1,20})/current <==")
_STAMPED = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)\.(\d{9})  ?(.*)", re.ASCII)
_LINE = Markup('<div id="t{0}-{1}.{2}"><a href="#t{0}-{1}.{2}" tabindex="-1">{1}</a>{3}{4}</div>\n')

routes = Routes()


class Choice(inputs.Input):
    process: ProcessName | None = None
    q: str = ""


class Following(Choice):
    wake: bool = True


class Lines:
    """A converter from pieces of output to whole lines of HTML, or to those with some text."""

    def __init__(self, only: str = "") -> None:
        self._only = only.strip().casefold()
        self._matches = 0
        self._rest = ""
        self._label = Markup()

    def feed(self, text: str) -> str:
        *lines, rest = (self._rest + text).split("\n")
        if len(rest) > LONGEST_LINE:
            lines, rest = [*lines, rest], ""
        self._rest = rest
        return "".join(map(self._html, filter(None, lines)))

    def _html(self, line: str) -> str:
        if heading := _HEADING.fullmatch(line):
            self._label = Markup("<b>{}</b> ").format(heading[1])
            return ""
        if self._only not in plain(line).casefold():
            return ""
        self._matches += bool(self._only)
        if self._matches > MAX_MATCHES:
            note = Markup("<div>More lines have {}. The download has them.</div>\n")
            return note.format(self._only) if self._matches == MAX_MATCHES + 1 else ""
        if stamped := _STAMPED.fullmatch(line):
            *stamp, text = stamped.groups()
            return _LINE.format(*stamp, self._label, Colours().html(text))
        return Markup("<div>{}</div>\n").format(Colours().html(line))


@routes.get("/previews/{preview}/output")
async def show(preview: Readable, choice: PageQuery[Choice], frame: Frame) -> web.Response:
    return await frame.render(preview, "output.html", choice=choice)


@routes.get("/previews/{preview}/output/lines")
async def follow(
    preview: Readable, asked: PageQuery[Following], output: ProcessOutput
) -> web.StreamResponse:
    headers = HEADERS | PLAIN_TEXT
    return await output.send(preview, asked.process, "follow", Lines().feed, headers, asked.wake)


@routes.get("/previews/{preview}/output/matches")
async def search(
    preview: Readable, asked: PageQuery[Choice], output: ProcessOutput
) -> web.StreamResponse:
    headers = HEADERS | PLAIN_TEXT
    return await output.send(preview, asked.process, "whole", Lines(asked.q).feed, headers)


@routes.get("/previews/{preview}/output/download")
async def download_output(
    preview: Readable, choice: PageQuery[Choice], output: ProcessOutput
) -> web.StreamResponse:
    headers = download_headers(f"{preview.name}-{choice.process or 'output'}")
    return await output.send(preview, choice.process, "whole", headers=headers)


@routes.get("/output.js")
async def output_script() -> web.Response:
    return script("output.js")
