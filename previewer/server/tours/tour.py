"""A tour: one app's pages, as a visitor and as each login, within a limit on pages and time."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import islice
from typing import Protocol

from previewer.common.config.project import Project
from previewer.server.deploy.login_command import LoginFailed
from previewer.server.machines.launch import Instance
from previewer.server.model import Release
from previewer.server.tours.browser import Browser
from previewer.server.tours.captures import WINDOWS, Capture
from previewer.server.tours.itinerary import Itinerary, Place
from previewer.server.tours.tab import Save

# How long following links may take, for all roles together.
EXPLORE_SECONDS = 300

# A login's name, or None for a visitor.
Role = str | None


class Look(Protocol):
    """A visit to a page. `again` marks a second one, for which `Math.random` is seeded anew."""

    def __call__(self, place: Place, *, again: bool = False) -> Capture: ...


@dataclass(frozen=True, kw_only=True)
class Tour:
    """The browser on a machine that runs one release."""

    browser: Browser
    app: Instance
    release: Release
    # The project whose `[review]` and roles the tour follows. It may be another release's.
    guide: Project
    # The commits that are being compared, and where pictures go. None takes no pictures.
    commits: Sequence[str]
    save: Save | None
    # For each role that could not log in, the reason.
    failed_logins: dict[str, LoginFailed] = field(default_factory=dict)

    def explore(self) -> Iterator[tuple[Role, Itinerary, dict[Place, Capture]]]:
        """Follow the app's links as each role. Yield what each saw, and its itinerary's rest."""
        assert self.guide.review
        roles = [None, *self.guide.logins]
        pages, end = self.guide.review.max_pages, time.monotonic() + EXPLORE_SECONDS
        familiar: set[str] = set()
        for index, role in enumerate(roles):
            # Each role gets an equal share of what the earlier ones have left.
            waiting, seen = len(roles) - index, {}
            seconds = (end - time.monotonic()) / waiting
            with self.as_role(role) as (look, itinerary):
                itinerary.familiar = set(familiar)
                if look:
                    seen = dict(follow(itinerary, look, max(1, pages // waiting), seconds))
            pages -= len(seen)
            closed = (e.shape for e in seen if seen[e].leads_to or seen[e].status != HTTPStatus.OK)
            familiar |= itinerary.shapes - set(closed)
            yield role, itinerary, seen

    @contextmanager
    def as_role(self, role: Role) -> Iterator[tuple[Look | None, Itinerary]]:
        """Yield the way to see a page as the role, and a new itinerary. None if its login fails."""
        logins = {**self.guide.logins, **self.release.project.logins}
        widths = list(WINDOWS) if self.save else list(WINDOWS)[:1]
        with self.browser.tab(self.app, self.release, self.commits) as tab:

            def look(place: Place, *, again: bool = False) -> Capture:
                if role is None:
                    # A link such as "Try the demo" must not log the visitor in for later pages.
                    tab.clear_cookies()
                if again:
                    tab.reseed()
                return tab.visit(place.url, self.save, widths)

            try:
                landing = (
                    self.browser.log_in(tab, self.app, self.release, logins[role]) if role else None
                )
            except LoginFailed as failure:
                self.failed_logins[str(role)] = failure
                yield None, self._itinerary(None)
            else:
                yield look, self._itinerary(landing)

    def _itinerary(self, landing: str | None) -> Itinerary:
        assert self.guide.review
        origins = self.browser.origins(self.app.owner, self.guide)
        paths = (self.guide.preview.open, *self.guide.review.pages)
        itinerary = Itinerary(
            origins, [origins[0] + each for each in paths], self.guide.review.skip
        )
        itinerary.add(filter(None, [landing]))
        return itinerary


def follow(
    itinerary: Itinerary, look: Look, pages: int, seconds: float
) -> Iterable[tuple[Place, Capture]]:
    """Visit the itinerary's pages, and add their links to it, until a limit is reached."""
    end = time.monotonic() + seconds
    for place in islice(itinerary, pages):
        yield place, (capture := look(place))
        # A redirect shows nothing, so its target is next.
        itinerary.add(capture.links, first=bool(capture.leads_to))
        if time.monotonic() > end:
            return
