"""What a value means, in one spelling that is the same in each type that can hold it."""

import json
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from typing import Any

Form = Callable[[bytes], bytes]

# A value with more parts is known only as a whole.
MAX_PARTS = 10_000
# The part that says that a value is a document, and holds nothing itself.
ROOT = b""
_EXACT = Context(prec=2000)
_TRUTH = {b"t": b"1", b"true": b"1", b"f": b"0", b"false": b"0"}
_NUMBER = re.compile(rb"-?\d{1,400}(\.\d{1,400})?([eE][-+]?\d{1,3})?")
_TIME = re.compile(rb"\d{4}-\d\d-\d\d([ T][\d:.]+ ?([-+][\d:]+|Z)?)?")
_UUID = re.compile(rb"[\dA-Fa-f]{8}(-?[\dA-Fa-f]{4}){4}[\dA-Fa-f]{8}")
_ZEROS = re.compile(rb"(\.\d*[1-9])0+$|\.0+$")
_WORD = re.compile(rb"[^\s,;]+")
_MAY_SPELL = re.compile(rb"[\[{]|\d{4}-|[\dA-Fa-f]{8}|(?i:t|f|true|false)$")
# PostgreSQL prints one host's address as a network.
_HOST = re.compile(rb"([\d.]{7,15})/32|([\da-f.]*:[\da-f.:]+)/128")


def meaning_in(kind: str) -> Form:
    return _MEANINGS.get(kind, _same)


def residue_in(kind: str) -> Form:
    """Return what a change of unit or of time zone leaves of a value."""
    if kind in ("timestamp", "instant"):
        return _within_quarter_hour
    return lambda value: meaning_in(kind)(value).replace(b".", b"").replace(b"-0", b"-").strip(b"0")


def cuts_for(kind: str, target: dict[str, Any]) -> list[Form]:
    """Return the ways in which a cast to the target's type could have cut a value short."""
    meaning, scale = meaning_in(kind), target["scale"]
    match target["kind"]:
        case "bytes":
            return [lambda value: value[: target["length"]]]
        case "text" | "other":
            return [lambda value: _first(value, target["length"])]
        case "single":
            return [lambda value: _single(_number(value))]
        case "date":
            return [lambda value: meaning(value)[:10]]
        case "integer" | "decimal" if scale is not None:
            return [
                lambda v: _round(v, scale, ROUND_HALF_UP),
                lambda v: _round(v, scale, ROUND_DOWN),
            ]
        case "timestamp" | "instant" if scale is not None:
            return [lambda v: _round_time(v, scale, 0.5), lambda v: _round_time(v, scale, 0)]
    return []


def parts_of(value: bytes, *, words: bool) -> list[tuple[bytes, bytes]]:
    """Return a document's leaves with their paths, or else a text's words if they are asked for."""
    parts = []
    if value[:1] in (b"{", b"["):
        with suppress(ValueError, RecursionError):
            parts = [(value[:1], ROOT), *_leaves(_parse(value), b"")]
    if words and not parts:
        parts = [(b"", _text(each)) for each in _WORD.findall(value)]
    return parts if len(parts) <= MAX_PARTS else []


def _same(value: bytes) -> bytes:
    return value


def _number(value: bytes) -> bytes:
    if value.isdigit():
        return value.lstrip(b"0") or b"0"
    if not _NUMBER.fullmatch(value):
        return _text(value)
    return f"{_EXACT.plus(_EXACT.normalize(Decimal(value.decode()))):f}".encode()


def _float(value: bytes) -> bytes:
    return _number(repr(float(value)).encode()) if _NUMBER.fullmatch(value) else _text(value)


def _single(value: bytes) -> bytes:
    """Return the shortest number that a four-byte float cannot tell from this one."""
    with suppress(ValueError, OverflowError):
        packed = struct.pack("f", number := float(value))
        for digits in range(1, 10):
            if struct.pack("f", float(short := f"{number:.{digits}g}")) == packed:
                return _number(short.encode())
    return value


def _moment(value: bytes) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if _TIME.fullmatch(value):
            moment = datetime.fromisoformat(value.decode())
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return None


def _time(value: bytes) -> bytes:
    return _spelt(moment) if (moment := _moment(value)) else value


def _spelt(moment: datetime) -> bytes:
    return moment.isoformat(" ").removesuffix(" 00:00:00").encode()


def _uuid(value: bytes) -> bytes:
    return bytes.fromhex(value.decode().replace("-", "")) if _UUID.fullmatch(value) else value


def _text(value: bytes) -> bytes:
    """Return what a text spells. A number is not read, since `007` is more than seven."""
    if value.endswith((b"/32", b"/128")) and (host := _HOST.fullmatch(value)):
        return host[1] or host[2]
    if not _MAY_SPELL.match(value):
        return value
    if value[:1] in b"[{":
        return _json(value)
    return _TRUTH.get(value.lower()) or _time(_uuid(value))


def _parse(value: bytes) -> Any:
    # In a tuple, a number keeps its digits and is no string.
    return json.loads(value, parse_int=lambda text: (text,), parse_float=lambda text: (text,))


def _json(value: bytes) -> bytes:
    with suppress(ValueError, RecursionError):
        parsed = _parse(value)
        return _document(parsed).encode() if isinstance(parsed, dict | list) else _leaf(parsed)
    return value


def _document(node: Any) -> str:
    if isinstance(node, dict):
        members = (f"{json.dumps(key)}:{_document(node[key])}" for key in sorted(node))
        return "{" + ",".join(members) + "}"
    if isinstance(node, list):
        return "[" + ",".join(map(_document, node)) + "]"
    return _leaf(node).decode() if isinstance(node, tuple) else json.dumps(node)


def _leaf(node: Any) -> bytes:
    if isinstance(node, str):
        return _text(node.encode(errors="surrogatepass"))
    return (
        _number(node[0].encode()) if isinstance(node, tuple) else _text(json.dumps(node).encode())
    )


def _leaves(node: Any, path: bytes) -> Iterator[tuple[bytes, bytes]]:
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(child, b"%s/%a" % (path, key))
    elif node is not None:
        yield path, _leaf(node)


def _first(value: bytes, characters: int) -> bytes:
    return value.decode(errors="surrogateescape")[:characters].encode(errors="surrogateescape")


def _round(value: bytes, scale: int, rounding: str) -> bytes:
    if not _NUMBER.fullmatch(value):
        return value
    rounded = Decimal(value.decode()).quantize(Decimal(1).scaleb(-scale), rounding, _EXACT)
    return _number(f"{rounded:f}".encode())


def _within_quarter_hour(value: bytes) -> bytes:
    moment = _moment(value)
    return (
        b"%d %d %d" % (moment.minute % 15, moment.second, moment.microsecond) if moment else value
    )


def _round_time(value: bytes, scale: int, lead: float) -> bytes:
    unit = 10 ** (6 - scale)
    with suppress(OverflowError):
        if moment := _moment(value):
            moment += timedelta(microseconds=int(unit * lead))
            return _spelt(moment - timedelta(microseconds=moment.microsecond % unit))
    return value


_MEANINGS: dict[str, Form] = {
    **dict.fromkeys(("text", "enum", "uuid", "date", "timestamp", "instant"), _text),
    **dict.fromkeys(("integer", "decimal", "boolean"), _number),
    "float": _float,
    "single": _single,
    "json": _json,
    "time": lambda value: _ZEROS.sub(rb"\1", value),
    "other": _text,
}
