"""Where two pictures of a page differ."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from previewer.common.errors import Invalid
from previewer.server.tours.captures import MAX_HEIGHT, WINDOWS, Box

# Scaling an image can round a colour either way, by this much of 255.
TOLERANCE = 6
# Differences are marked, and ignored, in squares of this many pixels.
CELL = 8

Cells = NDArray[np.bool_]


def open_picture(path: Path) -> Image.Image:
    """Decode a guest's PNG, if it is no larger than a page may be."""
    # The file is read first, since Pillow reports damage with the same error as a failing disk.
    png = io.BytesIO(path.read_bytes())
    try:
        with Image.open(png, formats=["PNG"]) as picture:
            if picture.width > WINDOWS["desktop"][0] or picture.height > MAX_HEIGHT:
                raise Invalid("The browser sent a picture of the wrong size.")
            return picture.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise Invalid("The browser sent a damaged picture.") from None


def differing_cells(one: Path, other: Path) -> Cells:
    """Return for each square of the largest page whether the pictures differ there."""
    rows, columns = MAX_HEIGHT // CELL, WINDOWS["desktop"][0] // CELL
    if one == other:
        return np.zeros((rows, columns), np.bool_)
    first, second = (np.asarray(open_picture(each)) for each in (one, other))
    height, width = map(min, first.shape[:2], second.shape[:2])
    differs = np.zeros((rows * CELL, columns * CELL, 3), np.bool_)
    differs[height : max(len(first), len(second)), :width] = True
    first, second = first[:height, :width], second[:height, :width]
    differs[:height, :width] = np.maximum(first, second) - np.minimum(first, second) > TOLERANCE
    by_row = np.asarray(differs.reshape(rows, CELL, -1).any(axis=1))
    return np.asarray(by_row.reshape(rows, columns, -1).any(axis=2))


def area(cells: Cells, box: Box, margin: int = 0) -> Cells:
    """Return the part of the cells that a box touches, as a view."""
    left, top = (max(0, each // CELL - margin) for each in (box.left, box.top))
    right, bottom = (-(-each // CELL) + margin for each in (box.right, box.bottom))
    return cells[top:bottom, left:right]


def clear(cells: Cells, boxes: Iterable[Box]) -> None:
    for box in boxes:
        area(cells, box, margin=1)[:] = False


def boxes_of(cells: Cells) -> list[Box]:
    """Return a box round each group of cells. Groups are parted by empty rows, then columns."""
    boxes = []
    for top, bottom in _runs(np.flatnonzero(cells.any(axis=1)), gap=2):
        for left, right in _runs(np.flatnonzero(cells[top:bottom].any(axis=0)), gap=4):
            rows = np.flatnonzero(cells[top:bottom, left:right].any(axis=1)) + top
            edges = (left, int(rows[0]), right, int(rows[-1]) + 1)
            boxes.append(Box(*(each * CELL for each in edges)))
    return boxes


def _runs(numbers: NDArray[np.intp], gap: int) -> list[tuple[int, int]]:
    """Return the start and end of each run of rising numbers, with short gaps bridged."""
    groups = np.split(numbers, np.flatnonzero(np.diff(numbers) > gap) + 1)
    return [(int(each[0]), int(each[-1]) + 1) for each in groups if len(each)]
