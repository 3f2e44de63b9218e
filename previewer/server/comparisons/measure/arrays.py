"""Joins and counts over arrays of hashes. Pure."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.int64]
# Positions in another array, where -1 is none.
Places = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Python gives nothing the hash -1, and gives empty text the hash 0.
NULL, BLANK = -1, 0
_ODD = np.int64(0x2545F4914F6CDD1D)


def mix(*arrays: Hashes) -> Hashes:
    """Return one hash for each row of the arrays."""
    mixed = np.ones_like(arrays[0])
    for each in arrays:
        mixed = (mixed ^ each) * _ODD
        mixed = (mixed ^ (mixed >> 31)) * _ODD + 1
    return mixed


def mix_all(arrays: Sequence[Hashes], rows: int) -> Hashes:
    return mix(*arrays) if arrays else np.zeros(rows, np.int64)


def take(values: Hashes, places: Places) -> Hashes:
    """Return the values at the places, and NULL for none."""
    return np.append(values, NULL)[places]


def find(wanted: Hashes, among: Hashes) -> Places:
    """Return a place in `among` for each wanted value."""
    if not len(among):
        return np.full(len(wanted), -1)
    order, asked = np.argsort(among), np.argsort(wanted)
    places = np.empty(len(wanted), np.int64)
    # In their own order, a large array's searches would miss the processor's cache each time.
    places[asked] = order[np.searchsorted(among[order], wanted[asked]).clip(max=len(among) - 1)]
    return np.where(among[places] == wanted, places, -1)


def is_in(wanted: Hashes, among: Hashes) -> Mask:
    return find(wanted, among) >= 0


def match(old: Hashes, new: Hashes) -> Places:
    """Return a place in `new` for each old value, so that equal values are matched one for one."""
    return find(_numbered(old), _numbered(new))


def frequency(values: Hashes) -> NDArray[np.int64]:
    """Return how often each value occurs."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse]


def merged(old: Hashes, new: Hashes) -> Mask:
    """Return the rows whose new value also stands for a different old one."""
    mask: Mask = frequency(new) != frequency(mix(old, new))
    return mask


def _numbered(values: Hashes) -> Hashes:
    """Return the values, each mixed with the number of equal ones before it."""
    ordered = np.sort(values)
    if not (ordered[1:] == ordered[:-1]).any():
        return mix(values, np.zeros_like(values))
    numbers = np.empty_like(values)
    order = np.argsort(values, kind="stable")
    numbers[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return mix(values, numbers)
