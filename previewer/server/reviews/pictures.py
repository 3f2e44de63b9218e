"""The pictures of reviews, in a folder for each. No backup has them, as a redeploy makes more."""

import hashlib
import io
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from PIL import ImageDraw

from previewer.common.errors import TooLarge
from previewer.common.protocol import GIB, MIB
from previewer.server.model import Review, now
from previewer.server.reviews.pixels import open_picture
from previewer.server.reviews.verdict import Marked
from previewer.server.store import Store

KEPT = timedelta(days=30)
# For each review: the pictures that are kept, and the captures that exist while it runs.
MAX_KEPT, MAX_CAPTURED = 20 * MIB, GIB
_NAME = re.compile(r"\d{1,4}-(before|after)-(desktop|phone)\.webp")
_MARK, _MARK_TINT = (230, 0, 120, 255), (230, 0, 120, 24)


def as_webp(marked: Marked) -> bytes:
    """Return the picture with its marks. It is encoded anew, so no guest's bytes are served."""
    picture, encoded = open_picture(marked.picture), io.BytesIO()
    draw = ImageDraw.Draw(picture, "RGBA")
    # Pillow takes its time over every row of a box, even far outside the picture.
    beyond = max(picture.size) + 3
    for left, top, right, bottom in ([min(edge, beyond) for edge in each] for each in marked.marks):
        box = (left - 3, top - 3, max(left, right) + 3, max(top, bottom) + 3)
        draw.rectangle(box, fill=_MARK_TINT, outline=_MARK, width=2)
    picture.save(encoded, "WEBP", quality=85, method=0)
    return encoded.getvalue()


class Album:
    """The pictures of a review that is being made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._captured = self._kept = 0

    def save_capture(self, png: bytes) -> Path:
        if not (path := self._folder / f"{hashlib.sha256(png).hexdigest()}.png").exists():
            self._captured += len(png)
            if self._captured > MAX_CAPTURED:
                raise TooLarge("The tours' pictures are over 1 GiB.", "Lower review.max_pages.")
            path.write_bytes(png)
        return path

    def keep(self, page: int, pictures: Mapping[str, Marked]) -> tuple[str, ...] | None:
        """Keep a page's pictures, and return their names. None if there is no room for them."""
        encoded = {name: as_webp(each) for name, each in pictures.items()}
        if (total := self._kept + sum(map(len, encoded.values()))) > MAX_KEPT:
            return None
        self._kept = total
        for name, data in encoded.items():
            (self._folder / f"{page}-{name}.webp").write_bytes(data)
        return tuple(encoded)


class Pictures:
    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store = folder, store

    @contextmanager
    def album(self, review: Review) -> Iterator[Album]:
        """Yield an empty album. What it keeps is served once the block has ended well."""
        work, whole = self._folder / f"{review.id}.partial", self._folder / review.id
        self._folder.mkdir(mode=0o700, exist_ok=True)
        work.mkdir()
        try:
            yield Album(work)
            for capture in work.glob("*.png"):
                capture.unlink()
            shutil.rmtree(whole, ignore_errors=True)
            work.rename(whole)
        finally:
            shutil.rmtree(work, ignore_errors=True)

    def has(self, review: Review) -> bool:
        return (self._folder / review.id).exists()

    def read(self, review: Review, name: str) -> bytes | None:
        path = self._folder / review.id / name
        return path.read_bytes() if _NAME.fullmatch(name) and path.exists() else None

    def remove_unfinished(self) -> None:
        for folder in self._folder.glob("*.partial"):
            shutil.rmtree(folder)

    def collect(self) -> None:
        """Delete the pictures of reviews that are gone, or old."""
        folders = [each for each in self._folder.glob("*") if not each.suffix]
        wanted = set(self._store.reviews.ids()) if folders else set()
        for each in folders:
            if each.name not in wanted or each.stat().st_mtime < (now() - KEPT).timestamp():
                shutil.rmtree(each, ignore_errors=True)
