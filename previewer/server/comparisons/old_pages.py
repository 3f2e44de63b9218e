"""The old code's pages as a browser finds them, before a migration and after it."""

from http import HTTPStatus

from previewer.common.config.project import Project
from previewer.server.machines.launch import Instance
from previewer.server.model import Release
from previewer.server.tours.browser import Browser
from previewer.server.tours.captures import Capture
from previewer.server.tours.itinerary import Place
from previewer.server.tours.tour import Role, Tour

# By URL, followed by its login if it has one. None for a page that did not load.
Statuses = dict[str, int | None]


class OldPages:
    def __init__(self, browser: Browser, app: Instance, old: Release, guide: Project) -> None:
        self._tour = Tour(browser=browser, app=app, release=old, guide=guide, commits=(), save=None)
        # For each role and page, the URLs of which a visit has told.
        self._seen: dict[Role, dict[Place, set[str]]] = {}

    def explore(self) -> Statuses:
        """Return the statuses of the pages that links lead to, and of their scripts' calls."""
        statuses: Statuses = {}
        for role, _, seen in self._tour.explore():
            for place, capture in seen.items():
                statuses |= (own := _statuses(role, place, capture))
                self._seen.setdefault(role, {})[place] = set(own)
        return statuses

    def revisit(self, only: set[str] | None = None) -> Statuses:
        """Visit the same pages again, or those that told of some URLs.

        Behind a login that now fails, none of them loads.
        """
        statuses: Statuses = {}
        for role, seen in self._seen.items():
            if places := [place for place, urls in seen.items() if only is None or urls & only]:
                with self._tour.as_role(role) as (look, _):
                    for place in places:
                        statuses |= _statuses(role, place, look(place) if look else Capture(None))
        return statuses


def _statuses(role: Role, place: Place, capture: Capture) -> Statuses:
    # The page to which a redirect leads has a visit of its own.
    own = HTTPStatus.FOUND.value if capture.leads_to else capture.status
    statuses = {**capture.calls, place.url: own}
    return {f"{url} as {role}" if role else url: each for url, each in statuses.items()}
