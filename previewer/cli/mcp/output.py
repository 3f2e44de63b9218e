"""The bounds on what a tool returns."""

from typing import NamedTuple

# The longest result, in characters. Of longer text, the beginning and the end are kept.
MAX_RESULT = 40_000
# In bytes. A page leaves room in a result for what a tool says around it.
PAGE = 30_000


class Illustrated(NamedTuple):
    text: str
    # WebP in base64.
    picture: str | None


def bounded(text: str, most: int) -> str:
    """Return the text with its middle cut out, if it has more than `most` characters."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[cut: {len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


class Ends:
    """A sink that keeps the beginning and the end of output, however much there is."""

    def __init__(self) -> None:
        self._head = self._tail = b""
        self._size = 0

    def write(self, data: bytes) -> None:
        room = PAGE // 2 - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-(PAGE // 2) :]
        self._size += len(data)

    def flush(self) -> None:
        pass

    def __str__(self) -> str:
        left_out = self._size - len(self._head) - len(self._tail)
        gap = f"\n[cut: {left_out:,} bytes left out]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")
