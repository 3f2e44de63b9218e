"""The function that each rule stands for. A result depends only on the key, the rule and the value.

Empty text stays empty. A rule's `style` is the same for every column that has the rule, so that
equal values stay equal: `unique` if any of them must be, and `room` for the shortest.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from hashlib import blake2s

from . import Json
from .documents import NotJson, mask_document
from .scrambling import Scrambler

Mask = Callable[[str], str]

_SCRAMBLED = ("phone", "date", "number", "token")
_NO_LIMIT = 2**31
_PHONE = re.compile(r"[\d\s+().\-/x]*", re.ASCII)


class Unmaskable(Exception):
    """Why a value cannot be masked, as words that follow its column's name."""


class Masks:
    def __init__(
        self, key: bytes, words: Mapping[str, Sequence[str]], styles: Mapping[str, Json]
    ) -> None:
        self._key = key
        self._words = words
        self._styles = styles

    def of(self, column: Json) -> Mask:
        """Return the mask of a column, or of a path in a document."""
        rule = column["rule"]
        if rule == "constant":
            return lambda _: str(column["value"])
        if rule == "password":
            return Password(column["hashes"], self._scrambler("token").hexadecimal)
        if rule == "json":
            return self._document(column["paths"])
        if rule in _SCRAMBLED:
            scrambler = self._scrambler(rule)
            if column.get("kind") == "bytes":
                return scrambler.hexadecimal
            return partial(_phone, scrambler) if rule == "phone" else getattr(scrambler, rule)
        return self._invented(rule)

    def _scrambler(self, rule: str) -> Scrambler:
        return Scrambler(self._key + rule.encode(), self._styles.get(rule, {}).get("unique", False))

    def _document(self, paths: Mapping[str, Json]) -> Mask:
        rules = {
            path: each
            if each["rule"] in ("keep", "null", "constant")
            else each | {"mask": self.of(each)}
            for path, each in paths.items()
        }
        mask = mask_document(rules)

        def masked(value: str) -> str:
            try:
                return value and mask(value)
            except NotJson:
                raise Unmaskable("has a value that is not JSON. Give it another rule.") from None

        return masked

    def _invented(self, rule: str) -> Mask:
        style, prefix = self._styles[rule], self._key + f"{rule}:".encode()
        make = _makers(self._words, style["unique"], style["room"] or _NO_LIMIT)[rule]

        def mask(value: str) -> str:
            # BLAKE2 is safe with the key as a prefix, which is twice as fast as its keyed mode.
            digest = blake2s(prefix + value.encode("utf-8", "surrogateescape")).digest()
            return value and make(digest, len(value))

        return mask


class Password:
    """Each hash becomes the known password's of the same kind. Any other value is scrambled."""

    def __init__(self, hashes: Mapping[str, str], scramble: Mask) -> None:
        self._hashes = hashes
        self._kind = re.compile("|".join(map(re.escape, hashes)))
        self._scramble = scramble
        self.known = self.unknown = False

    def __call__(self, value: str) -> str:
        if kind := self._kind.match(value):
            self.known = True
            return self._hashes[kind[0]]
        # Django marks an account that has no password with this.
        self.unknown |= bool(value) and not value.startswith("!")
        return "!" if value.startswith("!") else self._scramble(value)


def _phone(scrambler: Scrambler, value: str) -> str:
    if not _PHONE.fullmatch(value):
        return scrambler.hexadecimal(value)
    # The first digits say which country's number it is, and so which forms are valid.
    return scrambler.digits(value, kept=2 if len(value) > 8 else 0)


def _makers(
    words: Mapping[str, Sequence[str]], unique: bool, room: int
) -> dict[str, Callable[[bytes, int], str]]:
    """Return for each rule a function of a value's digest and its length.

    Each list of words has 1,024 entries. A tag of 12 hexadecimal digits keeps values apart.
    """
    first, last, street, city, postcode, company, word = (
        words[each]
        for each in ("first_name", "last_name", "street", "city", "postcode", "company", "word")
    )
    small_first, small_last = ([name.lower() for name in each] for each in (first, last))
    prose = " ".join(word) + " "
    starts = [0, *(each.end() for each in re.finditer(" ", prose))]

    short = sorted({each.lower() for each in word}, key=lambda each: (len(each), each))[:256]
    spells = room >= 6 * (len(short[-1]) + 1)

    def a(digest: bytes) -> int:
        return digest[0] | (digest[1] & 3) << 8

    def b(digest: bytes) -> int:
        return digest[2] | (digest[3] & 3) << 8

    def fit(text: str, digest: bytes) -> str:
        if unique:
            return f"{text[: room - 13].rstrip()} {digest[-6:].hex()}".lstrip()
        return text if len(text) <= room else text[:room].rstrip()

    def email(digest: bytes, _: int) -> str:
        name = f"{small_first[a(digest)]}.{small_last[b(digest)]}."
        return f"{name[: room - 24]}{digest[-6:].hex()}@example.com"

    def text(digest: bytes, length: int) -> str:
        start = starts[a(digest)]
        drawn = (prose * (2 + length // len(prose)))[start : start + length]
        if unique:
            # Six short words tell values apart as well as the digits do, where there is room.
            tag = " ".join(short[each] for each in digest[-6:]) if spells else digest[-6:].hex()
            drawn = f"{drawn[: max(0, length - len(tag))].rpartition(' ')[0]} {tag}"
        return drawn.strip().capitalize()

    def ip(digest: bytes, _: int) -> str:
        return f"fd00::{digest[:8].hex(':', 2)}" if unique else "10.{}.{}.{}".format(*digest)

    return {
        "name": lambda d, _: fit(f"{first[a(d)]} {last[b(d)]}", d),
        "first_name": lambda d, _: fit(first[a(d)], d),
        "last_name": lambda d, _: fit(last[a(d)], d),
        "company": lambda d, _: fit(company[a(d)], d),
        "street": lambda d, _: fit(street[a(d)], d),
        "city": lambda d, _: fit(city[a(d)], d),
        "postcode": lambda d, _: fit(postcode[a(d)], d),
        "address": lambda d, _: fit(f"{street[a(d)]}, {city[b(d)]} {postcode[b(d)]}", d),
        "username": lambda d, _: f"{small_first[a(d)]}_"[: room - 12] + d[-6:].hex(),
        "url": lambda d, _: f"https://example.com/{d[-6:].hex()}",
        "email": email,
        "text": text,
        "ip": ip,
    }
