"""What a review's three tours have seen of each page, and what follows from that."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from previewer.common.plurals import counted
from previewer.common.terminal import plain
from previewer.server.model import ReviewedPage
from previewer.server.model.review import GRAVITY
from previewer.server.reviews.pictures import Album
from previewer.server.reviews.verdict import Verdict, is_identical, judge, kind_of
from previewer.server.tours.captures import Capture
from previewer.server.tours.itinerary import Itinerary, Place
from previewer.server.tours.tour import Role, Tour, follow

# The limits on pages that only the commit links to, for each role.
NEW_PAGES, NEW_SECONDS = 10, 60
# How long the second and the third tour may each take.
TOUR_SECONDS = 900
MAX_PROBLEMS, MAX_DIFF_LINES, MAX_TEXT = 10, 30, 300
_GAPS = {
    "left": "The tour reached its limit, with links to {} not followed.",
    "varies": "Parts of {} differ from visit to visit, and were ignored.",
    "late": "Time ran out, and {} had no verdict.",
    "fails": "Both sides gave only an error, or led to another site, on {}.",
    "long": "Only the text was compared at the far end of {}.",
    "unpictured": "The pictures of {} were over the review's limit, and were not kept.",
}


@dataclass
class _Page:
    before: list[Capture] = field(default_factory=list)
    after: list[Capture] = field(default_factory=list)
    # Whether only the commit links to it.
    is_new: bool = False

    @property
    def is_suspect(self) -> bool:
        return self.is_new or not is_identical(self.before[0], self.after[0])


class Sightings:
    def __init__(self, redact: Callable[[str], str], check: Callable[[], None]) -> None:
        self._redact, self._check = redact, check
        self._pages: dict[Role, dict[Place, _Page]] = {}
        self._itineraries: dict[Role, Itinerary] = {}
        self._login_gaps: list[str] = []
        self._broken_logins: list[ReviewedPage] = []
        self._counts = Counter[str]()

    @property
    def has_suspects(self) -> bool:
        return any(page.is_suspect for pages in self._pages.values() for page in pages.values())

    @property
    def gaps(self) -> list[str]:
        counts = ((words, self._counts[gap]) for gap, words in _GAPS.items())
        told = [words.format(counted(count, "page")) for words, count in counts if count]
        return [*self._login_gaps, *told]

    def explore(self, base: Tour) -> None:
        """Find the base's pages."""
        for role, itinerary, seen in base.explore():
            if role in base.failed_logins:
                self._login_gaps.append(f"The login {role} fails on the default branch.")
            else:
                self._pages[role] = {place: _Page([each]) for place, each in seen.items()}
                self._itineraries[role] = itinerary
                self._counts["left"] += itinerary.pass_over_known()
                if role and _shows_nothing_more(self._pages[role], self._pages[None]):
                    self._login_gaps.append(f"The login {role} saw only what a visitor sees.")

    def compare(self, commit: Tour) -> None:
        """Visit those pages on the commit in the same order, and then those that it adds."""
        end = time.monotonic() + TOUR_SECONDS
        for role, pages in list(self._pages.items()):
            itinerary = self._itineraries[role]
            with commit.as_role(role) as (look, _):
                if look is None:
                    self._note_broken_login(commit, str(role))
                    continue
                for place, page in self._in_time(pages, end):
                    page.after.append(look(place))
                    itinerary.add(page.after[0].links)
                for place, capture in follow(itinerary, look, NEW_PAGES, NEW_SECONDS):
                    pages[place] = _Page(after=[capture], is_new=True)
                self._counts["left"] += itinerary.left
            if any(page.is_suspect for page in pages.values()):
                # A visit can change the session, so these get a new one, as the base's second do.
                with commit.as_role(role) as (look, _):
                    for place, page in self._in_time(pages, end, only_suspects=True):
                        page.after.append(look(place, again=True) if look else page.after[0])

    def confirm(self, base: Tour) -> None:
        """Visit the base again, wherever the commit seemed to differ."""
        end = time.monotonic() + TOUR_SECONDS
        for role, pages in list(self._pages.items()):
            if not any(page.is_suspect for page in pages.values()):
                continue
            with base.as_role(role) as (look, _):
                if look is None:
                    self._login_gaps.append(f"The login {role} fails on the default branch.")
                    del self._pages[role]
                    continue
                for place, page in self._in_time(pages, end, only_suspects=True):
                    page.before.append(look(place, again=True))
                    if page.is_new and kind_of(page.before[0]) == "page":
                        page.before.append(look(place))

    def judge(self, album: Album) -> list[ReviewedPage]:
        """Return each page's verdict, and keep the pictures of those that differ."""
        seen = [(role, *each) for role, pages in self._pages.items() for each in pages.items()]
        usual = [each for _, _, page in seen for visit in page.before for each in visit.problems]
        origins = {place.origin for _, place, _ in seen}
        judged = []
        for role, place, page in seen:
            self._check()
            verdict = judge(page.before, page.after, usual, is_new=page.is_new)
            judged.append((role, place, page, verdict))
            self._counts.update(verdict.gaps)
            if verdict.change == "same" and (target := page.after[0].leads_to):
                self._counts["fails"] += Place.of(target).origin not in origins
        reviewed = list(self._broken_logins)
        # The gravest are the first to get room for their pictures.
        for role, place, page, verdict in sorted(judged, key=lambda e: GRAVITY.index(e[3].change)):
            self._check()
            names = album.keep(len(reviewed), verdict.pictures) if verdict.change != "same" else ()
            self._counts["unpictured"] += names is None
            reviewed.append(self._record(role, place, page, verdict, names or ()))
        return reviewed

    def _in_time(
        self, pages: dict[Place, _Page], end: float, *, only_suspects: bool = False
    ) -> Iterator[tuple[Place, _Page]]:
        """Yield the pages until the time is up, and drop the rest from the review."""
        for place, page in [e for e in pages.items() if not only_suspects or e[1].is_suspect]:
            if time.monotonic() < end:
                yield place, page
            else:
                del pages[place]
                self._counts["late"] += 1

    def _record(
        self, role: Role, place: Place, page: _Page, verdict: Verdict, pictures: tuple[str, ...]
    ) -> ReviewedPage:
        diff = [self._text(each) for each in verdict.diff[:MAX_DIFF_LINES]]
        if (more := len(verdict.diff) - MAX_DIFF_LINES) > 0:
            diff.append(f"… and {more} more lines")
        return ReviewedPage(
            label=(urlsplit(place.origin).hostname or "").partition(".")[0],
            path=plain(self._redact(place.path)),
            login=role,
            change=verdict.change,
            before=page.before[0].status,
            after=page.after[0].status,
            note=verdict.note and self._text(verdict.note),
            problems=tuple(self._text(each) for each in verdict.problems[:MAX_PROBLEMS]),
            diff=tuple(diff),
            pictures=pictures,
        )

    def _note_broken_login(self, commit: Tour, role: str) -> None:
        failure, first = commit.failed_logins[role], next(iter(self._pages.pop(role).values()))
        self._login_gaps.append(f"The login {role} fails on the commit.")
        page = ReviewedPage(
            label=commit.app.owner.name,
            path=commit.guide.preview.open,
            login=role,
            change="broken",
            before=first.before[0].status,
            after=None,
            note=f"Its login fails. {failure.message}",
        )
        self._broken_logins.append(page)

    def _text(self, text: str) -> str:
        text = plain(self._redact(text))
        return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"


def _shows_nothing_more(own: dict[Place, _Page], visitors: dict[Place, _Page]) -> bool:
    return all(
        place in visitors and is_identical(visitors[place].before[0], page.before[0])
        for place, page in own.items()
    )
