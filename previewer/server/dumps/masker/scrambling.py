"""Masks that keep a value's shape, and so fit wherever the value did."""

import calendar
import re
import string
from bisect import bisect_right
from datetime import date, timedelta
from hashlib import blake2s, shake_128
from math import isqrt, prod
from uuid import UUID

ROUNDS = 8
# From this length on, hexadecimal digits that are drawn at random do not collide.
LONG = 16
MAX_DIGITS = 100
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.ASCII | re.IGNORECASE)
_NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?([eE][-+]?\d+)?", re.ASCII)
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)([ T][\d:.]+ ?(?:[-+][\d:]+|Z)?)?", re.ASCII)
_NO_DATE = re.compile(r"-?infinity|0000-00-00( [0:.]+)?|")
_ONLY_DIGITS = {each: None for each in range(128) if chr(each) not in string.digits}
_PLACES = dict.fromkeys(map(ord, string.digits), "{}")
_ALPHABETS = {
    each: alphabet
    for alphabet in (string.digits, string.ascii_lowercase, string.ascii_uppercase)
    for each in alphabet
}
# A number stays between two of these, so it keeps its count of digits and fits its integer type.
_BOUNDS = sorted(
    {
        0,
        *(10**n for n in range(MAX_DIGITS + 1)),
        *(2**n for n in (7, 8, 15, 16, 23, 24, 31, 32, 63, 64)),
    }
)


class Scrambler:
    def __init__(self, key: bytes, unique: bool) -> None:
        """With `unique`, different values stay different, which takes several times as long."""
        self._key = key
        self._unique = unique

    def token(self, value: str) -> str:
        if len(value) == 36 and _UUID.fullmatch(value):
            return str(UUID(bytes=self._bytes(value.lower(), 16), version=4))
        if len(value) >= LONG or not value.isascii():
            return self.hexadecimal(value)
        alphabets = [_ALPHABETS[each] for each in value if each in _ALPHABETS]
        number = 0
        for each in filter(_ALPHABETS.__contains__, value):
            number = number * len(_ALPHABETS[each]) + _ALPHABETS[each].index(each)
        number, drawn = self._draw(number, prod(map(len, alphabets))), []
        for alphabet in reversed(alphabets):
            number, place = divmod(number, len(alphabet))
            drawn.append(alphabet[place])
        return "".join(drawn.pop() if each in _ALPHABETS else each for each in value)

    def hexadecimal(self, value: str) -> str:
        return self._bytes(value, len(value) // 2 + 1).hex()[: len(value)]

    def digits(self, value: str, kept: int) -> str:
        """Return the text, which is ASCII with no braces, with other digits after the first few."""
        digits = value.translate(_ONLY_DIGITS)
        if not 0 < (count := len(digits) - kept) <= MAX_DIGITS:
            return self.hexadecimal(value)
        drawn = f"{digits[:kept]}{self._draw(int(digits[kept:]), 10**count):0{count}}"
        return value.translate(_PLACES).format(*drawn)

    def number(self, value: str) -> str:
        found = _NUMBER.fullmatch(value)
        if not found or len(digits := found[2] + (found[3] or "")) > MAX_DIGITS:
            return value and "0"
        place = bisect_right(_BOUNDS, number := int(digits))
        low, high = _BOUNDS[place - 1 : place + 1]
        drawn = f"{low + self._draw(number - low, high - low):0{len(digits)}}"
        whole, fraction = drawn[: len(found[2])], drawn[len(found[2]) :]
        return f"{found[1]}{whole}{fraction and '.'}{fraction}{found[4] or ''}"

    def date(self, value: str) -> str:
        """Return another day of the same year, at the same time of day."""
        if _NO_DATE.fullmatch(value):
            return value
        try:
            found = _DATE.fullmatch(value)
            day = date.fromisoformat(found[1] if found else "")
        except ValueError:
            return "2000-01-01"
        first, days = day.replace(month=1, day=1), 365 + calendar.isleap(day.year)
        return f"{first + timedelta(self._draw((day - first).days, days, day.year))}{value[10:]}"

    def _draw(self, number: int, size: int, tweak: int = 0) -> int:
        """Return another number below `size`."""
        prefix = self._key + b" %d %d " % (size, tweak)
        if not self._unique:
            return int.from_bytes(blake2s(prefix + b"%d" % number).digest()) % size
        # A Feistel network permutes a square. A result beyond `size` goes through it again.
        side = isqrt(size - 1) + 1
        while True:
            left, right = divmod(number, side)
            for round in range(ROUNDS):
                noise = int.from_bytes(blake2s(prefix + b"%d %d" % (round, right)).digest())
                left, right = right, (left + noise) % side
            if (number := left * side + right) < size:
                return number

    def _bytes(self, value: str, count: int) -> bytes:
        return shake_128(self._key + value.encode("utf-8", "surrogateescape")).digest(count)
