"""A picture of a preview's page as it is now, for an agent that has no browser."""

import base64
import tempfile
import threading
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from previewer.common.config.values import UrlPath
from previewer.common.errors import NotFound, Unavailable
from previewer.server.machines.gates import Gates, Refused
from previewer.server.machines.launch import Instance
from previewer.server.model import Preview, Use, now
from previewer.server.previews.summary import why_not_running
from previewer.server.previews.validation import require_data
from previewer.server.reviews.pictures import Album, as_webp
from previewer.server.reviews.verdict import Marked
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.runloop.threads import Threads
from previewer.server.store import Store
from previewer.server.tours.browsers import Browsers
from previewer.server.tours.captures import Width
from previewer.server.web import inputs
from previewer.server.web.access import Access, Writable
from previewer.server.web.inputs import Body
from previewer.server.web.routing import Routes

ADMIT_SECONDS = 120
IMAGE_TIME, LONGEST = timedelta(seconds=15), timedelta(minutes=4)

routes = Routes()


class NewScreenshot(inputs.Input):
    path: UrlPath = "/"
    login: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    width: Width = "desktop"


class ScreenshotJson(TypedDict):
    # False while the browser's image is being built. All else is then empty.
    ready: bool
    # The page at which the browser ended, and its HTTP status. None if it did not load.
    url: str
    status: int | None
    # Its errors and failed requests.
    problems: list[str]
    text: list[str]
    # WebP in base64. None for a download, and for a page that did not load.
    picture: str | None


@dataclass(frozen=True, kw_only=True)
class Screenshots:
    browsers: Browsers
    stopping: threading.Event
    threads: Threads = field(default_factory=lambda: Threads("screenshots", 4, each=1, waiting=4))

    def is_ready(self, preview: Preview) -> bool:
        """Whether the browser's image is there. If not, the node goes on building it."""
        end = now() + IMAGE_TIME
        try:
            self.browsers.prepare(preview, Deadline(lambda: now() > end).check)
        except Unwanted:
            return False
        return True

    def take(
        self, preview: Preview, asked: NewScreenshot, ended: threading.Event
    ) -> ScreenshotJson:
        release, app = require_data(preview), Instance.of(preview)
        logins = release.project.logins
        if asked.login and asked.login not in logins:
            hint = f"It has {', '.join(logins)}." if logins else "Add it to [logins]."
            raise NotFound(f"{preview.name} has no login {asked.login}.", hint)
        deadline = Deadline(lambda: self.stopping.is_set() or ended.is_set())
        deadline = deadline.within(LONGEST, "The screenshot", "Try a lighter page.")
        with (
            tempfile.TemporaryDirectory() as folder,
            self.browsers.open(preview, deadline, may_evict=True) as browser,
            browser.tab(app, release) as tab,
        ):
            if asked.login:
                browser.log_in(tab, app, release, logins[asked.login])
            origins, save = (
                browser.origins(preview, release.project),
                Album(Path(folder)).save_capture,
            )
            seen = tab.visit(url := origins[0] + asked.path, save, [asked.width], follow=True)
            shot = seen.shots.get(asked.width)
            picture = as_webp(Marked(shot.picture)) if shot and shot.picture else None
        return ScreenshotJson(
            ready=True,
            url=seen.leads_to or url,
            status=seen.status,
            problems=[each.text for each in seen.problems],
            text=[each.text for each in shot.layout.lines] if shot else [],
            picture=base64.b64encode(picture).decode() if picture else None,
        )


@routes.post("/previews/{preview}/screenshots", scope="exec")
async def take_screenshot(
    preview: Writable,
    asked: Body[NewScreenshot],
    access: Access,
    store: Store,
    gates: Gates,
    screenshots: Screenshots,
) -> ScreenshotJson:
    """Open a page of the preview in a browser, and get its picture, its text and its errors.

    The first call on a node builds the browser's image, which takes minutes. Ask again until the
    answer is `ready`.
    """
    ended, run = threading.Event(), screenshots.threads.run
    try:
        if not await run(access.caller.name, screenshots.is_ready, preview):
            return ScreenshotJson(
                ready=False, url="", status=None, problems=[], text=[], picture=None
            )
        use = Use.WRITTEN if asked.login else Use.VISITED
        async with gates.admit(preview.id, timeout=ADMIT_SECONDS, use=use):
            await access.require("write", preview := store.previews.get(preview.id))
            taken = await run(access.caller.name, screenshots.take, preview, asked, ended)
        await access.require("write", preview)
        return taken
    except Refused:
        raise why_not_running(store.previews.get(preview.id)) from None
    except Unwanted:
        raise Unavailable("The browser had to give way.", "Try again in a moment.") from None
    finally:
        ended.set()
