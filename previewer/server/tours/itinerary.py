"""Which of an app's links a tour follows, and in what order. Pure."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from previewer.common.config.patterns import select
from previewer.common.config.services import BUCKET_PATH

# How many pages of one pattern, such as /orders/N, are visited, and of one path with any query.
PER_PATTERN, PER_SHAPE = 3, 10
MAX_WAITING = 2000

# Links that end the session, delete something, or change how all later pages look. page.js leaves
# out those that name another language in their query.
_ACTION = re.compile(
    r"(?<![a-z])((log|sign)[_-]?(out|off)|delete|destroy|remove|unsubscribe|revoke|impersonate"
    r"|(set|switch|change|toggle)[_-]?(lang(uage)?|locale|theme))(?![a-z])"
    r"|/(toggle|(lang(uage)?|locale)/[a-z]{2}([_-]\w+)?)/?(\?|\Z)|[?&]theme=",
    re.IGNORECASE,
)
_FILE = re.compile(
    r"\.(pdf|zip|t?gz|csv|xlsx?|docx?|ics|xml|rss|atom|png|jpe?g|gif|webp|svg|mp[34]|webm)\Z",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"[^/]*\d[^/]*|[^/]{32,}")
_VALUE = re.compile(r"(?<==)([^&]*[\d%/][^&]*|[^&]{20,})")


class Place(NamedTuple):
    """A page of an app: its origin, and its path with any query and `#/route`."""

    origin: str
    path: str

    @classmethod
    def of(cls, url: str) -> "Place":
        parts = urlsplit(url)
        query = f"?{parts.query}" if parts.query else ""
        route = f"#{parts.fragment}" if parts.fragment.startswith(("/", "!/")) else ""
        route = "" if route in ("#/", "#!/") else route
        return cls(f"{parts.scheme}://{parts.netloc}", f"{parts.path or '/'}{query}{route}")

    @property
    def url(self) -> str:
        return self.origin + self.path

    @property
    def shape(self) -> str:
        """The URL without its query, and with N for each part that looks like an id."""
        return self.origin + _IDENTIFIER.sub("N", re.sub(r"\?[^#]*", "", self.path))

    @property
    def pattern(self) -> str:
        """The shape with the query, since some apps choose their page by that."""
        return self.shape + _VALUE.sub("N", "".join(re.findall(r"\?[^#]*", self.path)))


class Itinerary:
    """The pages that wait for a visit. Iterating takes them, the least familiar first."""

    def __init__(self, origins: Sequence[str], starts: Iterable[str], skip: Sequence[str]) -> None:
        self._origins, self._skip = origins, skip
        self._starts = list(dict.fromkeys(map(Place.of, starts)))
        self._known = set(self._starts)
        self._waiting: list[Place] = []
        self._taken = Counter[str]()
        self._taken_of_shape = Counter[str]()
        self._taken_in_folder = Counter[str]()
        self._passed_over: set[str] = set()
        # The shapes that earlier roles had links to. Others go before them.
        self.familiar: set[str] = set()

    def __iter__(self) -> Iterator[Place]:
        while self._starts or self._worth_a_visit():
            place = self._starts.pop(0) if self._starts else min(self._waiting, key=self._rank)
            self._waiting = [each for each in self._waiting if each != place]
            self._starts = [each for each in self._starts if each != place]
            self._taken[place.pattern] += 1
            self._taken_of_shape[place.shape] += 1
            self._taken_in_folder.update(_folders(place))
            yield place

    def add(self, urls: Iterable[str], *, first: bool = False) -> None:
        own = (url for url in urls if url.startswith(tuple(f"{each}/" for each in self._origins)))
        for place in map(Place.of, own):
            is_new = place not in self._known and place.pattern not in self._passed_over
            if is_new and len(self._waiting) < MAX_WAITING and self._may_follow(place):
                self._known.add(place)
                self._waiting.append(place)
            if first and place in self._waiting and not self._taken_of_shape[place.shape]:
                self._starts.insert(0, place)

    def pass_over_known(self) -> int:
        """Follow only links of new patterns from now on. Return how many patterns had no visit."""
        left = self.left
        self._passed_over |= {each.pattern for each in self._known}
        self._starts, self._waiting = [], []
        return left

    @property
    def shapes(self) -> set[str]:
        return {each.shape for each in self._known}

    @property
    def left(self) -> int:
        """The number of patterns that wait, and of which no page was visited."""
        return len({each.pattern for each in (*self._starts, *self._waiting)} - set(+self._taken))

    def _worth_a_visit(self) -> bool:
        self._waiting = [each for each in self._waiting if self._taken[each.pattern] < PER_PATTERN]
        return any(self._taken_of_shape[each.shape] < PER_SHAPE for each in self._waiting)

    def _rank(self, place: Place) -> tuple[int, bool, int]:
        # Slugs have no pattern, so a folder's fourth page waits for the other folders' first.
        crowding = sum(self._taken_in_folder[each] // PER_PATTERN for each in _folders(place))
        return self._taken_of_shape[place.shape], place.shape in self.familiar, crowding

    def _may_follow(self, place: Place) -> bool:
        path = re.sub(r"\?[^#]*", "", place.path)
        return not (
            path.startswith(("/.previewer", f"{BUCKET_PATH}/"))
            or _ACTION.search(place.path)
            or _FILE.search(path)
            or (self._skip and select(self._skip, [path.lstrip("/")]))
        )


def _folders(place: Place) -> list[str]:
    """Return each folder that the place's shape is in."""
    parts = place.shape.removeprefix(place.origin).strip("/").split("/")
    return ["/".join([place.origin, *parts[:depth]]) for depth in range(1, len(parts))]
