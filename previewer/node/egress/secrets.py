"""The values that a node holds for one machine, in memory alone, and the count of their uses."""

import base64
import binascii
import secrets
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from previewer.errors import PreviewerError, Unavailable
from previewer.masking import SHORTEST_OUTSIDE, forms_of, placeholder
from previewer.protocol import SecretRule, Tally

Headers = list[tuple[bytes, bytes]]

_BASIC = b"basic "


class RateLimited(PreviewerError):
    status = 429


class Mask:
    """Hides values in a stream. Lengths stay as they were, and so does the stream's pace."""

    def __init__(self, forms: Iterable[bytes]) -> None:
        self._forms = sorted(forms, key=len, reverse=True)
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form, b"*" * len(form))
        return data

    def feed(self, data: bytes) -> bytes:
        """It holds back only an end with which a value could begin."""
        data = self.whole(self._held + data)
        cut = min((_start_of_prefix(data, each) for each in self._forms), default=len(data))
        self._held = data[cut:]
        return data[:cut]

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held


class _Secret(NamedTuple):
    placeholder: bytes
    value: bytes
    forms: set[bytes]  # in which a response may echo it


class SecretValues:
    def __init__(self) -> None:
        self._by_version: dict[str, _Secret] = {}
        self._requests = Counter[str]()
        # By name: when its token bucket will be full again.
        self._full_at: dict[str, float] = {}
        self._id = secrets.token_hex(8)

    def load(self, rules: Iterable[SecretRule], values: Mapping[str, str]) -> None:
        self._by_version = {
            each.version: _Secret(placeholder(each.name).encode(), value.encode(), _forms(value))
            for each in rules
            if (value := values.get(each.name))
        }

    def tallies(self) -> tuple[Tally, ...]:
        counts = self._requests.items()
        return tuple(Tally(id=f"{self._id}-{name}", name=name, requests=n) for name, n in counts)

    def inject(self, rules: Sequence[SecretRule], headers: Headers) -> tuple[Headers, Mask]:
        """Each value goes in once at most, and only into the first header of its own name."""
        headers, names = list(headers), [name.lower() for name, _ in headers]
        forms: set[bytes] = set()
        for rule in rules:
            if rule.version not in self._by_version:
                raise Unavailable("This node has just started, and has no secrets yet. Try again.")
            mark, value, own_forms = self._by_version[rule.version]
            forms |= own_forms
            if (header := rule.header.lower().encode()) in names:
                name, text = headers[index := names.index(header)]
                if (replaced := _replaced(text, mark, value)) != text:
                    self._use(rule)
                    headers[index] = name, replaced
                    # The guest chose what is encoded together with the value.
                    forms |= {replaced.split()[-1]} if value not in replaced else set()
        return headers, Mask(forms)

    def _use(self, rule: SecretRule) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(rule.name, 0), now) + 60 / rule.per_minute
        if full_at > now + 60.001:
            raise RateLimited(f"A preview may use {rule.name} {rule.per_minute} times a minute.")
        self._full_at[rule.name] = full_at
        self._requests[rule.name] += 1


def _forms(value: str) -> set[bytes]:
    return {each.encode() for each in forms_of(value) if len(each) >= SHORTEST_OUTSIDE}


def _replaced(text: bytes, mark: bytes, value: bytes) -> bytes:
    if text.lower().startswith(_BASIC) and mark not in text:
        with suppress(binascii.Error):
            if mark in (credentials := base64.b64decode(text[len(_BASIC) :])):
                return b"Basic " + base64.b64encode(credentials.replace(mark, value, 1))
    return text.replace(mark, value, 1)


def _start_of_prefix(data: bytes, form: bytes) -> int:
    at = max(0, len(data) - len(form) + 1)
    while (at := data.find(form[:1], at)) >= 0:
        if form.startswith(data[at:]):
            return at
        at += 1
    return len(data)
