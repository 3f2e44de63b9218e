"""The images in the pool. Each is named by its content, and kept while anything is made from it."""

import hashlib
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from previewer.node.programs import run
from previewer.node.storage.damage import find_damage, list_sound
from previewer.node.storage.files import digest, sync, sync_folder
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import RECORD, Image, ImageRecord, MachineRecord, SnapshotRecord

# A new image is kept this long, since one from another node arrives before what needs it.
NEW_SECONDS = 3600


class Images:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def all(self) -> list[ImageRecord]:
        return [each for _, each in list_sound(self._pool, ImageRecord, self._pool.images)]

    def find(self, recipe_id: str) -> Image | None:
        return next((each.image for each in self.all() if each.recipe == recipe_id), None)

    def add(self, recipe_id: str, built: Path) -> Image:
        """Copy a built image into the pool.

        The cache may be on another file system, or be deleted.
        """
        partial = self._pool.scratch()
        try:
            run("cp", "--recursive", "--reflink=auto", built, partial, timeout=600)
            return self._publish(partial, recipe_id, _identify(partial))
        finally:
            self._pool.discard(partial)

    def migrate(self) -> None:
        """Rename release 0.1's images by their content, and name them in the records that use them.

        That release named an image by its recipe, and no record said which image it was made from.
        """
        for folder in list(self._pool.images.iterdir()):
            if "-" in folder.name:
                image, name = _identify(folder), folder.name.rpartition("-")[0]
                for place, record in self._users():
                    if record.image is None and record.shape.image == name:
                        record.model_copy(update={"image": image}).write(place)
                self._publish(folder, folder.name, image)
                self._pool.discard(folder)

    def collect(self, current_recipes: Collection[str]) -> None:
        """Delete the images that are not new, not of a current recipe, and not in use."""
        if find_damage(self._pool):
            return  # a record that cannot be read may name any of them
        needed = {record.image for _, record in self._users()}
        for each in self.all():
            folder = self._pool.images / each.image.hash
            is_new = folder.stat().st_mtime > time.time() - NEW_SECONDS
            if not (is_new or each.recipe in current_recipes or each.image in needed):
                self._pool.discard(folder)

    def _publish(self, folder: Path, recipe_id: str, image: Image) -> Image:
        sync_folder(folder)
        ImageRecord(image=image, recipe=recipe_id).write(folder)
        if not (self._pool.images / image.hash).exists():
            folder.rename(self._pool.images / image.hash)
            sync(self._pool.images)
        elif image not in (each.image for each in self.all()):
            ImageRecord(image=image, recipe=recipe_id).write(self._pool.images / image.hash)
        return image

    def _users(self) -> Iterator[tuple[Path, MachineRecord | SnapshotRecord]]:
        yield from list_sound(self._pool, MachineRecord, self._pool.machines)
        yield from list_sound(self._pool, SnapshotRecord, self._pool.snapshots)


def _identify(folder: Path) -> Image:
    hashes = {}
    for path in folder.iterdir():
        if path.stem != Path(RECORD).stem:
            with path.open("rb") as file:
                hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return Image(hash=digest(hashes, length=32), size=(folder / "disk").stat().st_size)
