"""A secret's placeholder in a guest, and the forms in which its value may appear. Pure."""

import base64
import hashlib
import json
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from previewer.common.terminal import plain

# The least length of a secret that stays outside the guest. Masking a shorter value would damage
# innocent responses.
SHORTEST_OUTSIDE = 8


def placeholder(name: str) -> str:
    """Return the text that stands for a secret in a guest, and is worth nothing by itself.

    The text depends only on the name, so it stays valid in every checkpoint.
    """
    return f"previewer-secret-{hashlib.sha256(name.encode()).hexdigest()[:24]}"


def forms_of(secret: str) -> Iterator[str]:
    """Yield the forms in which a secret may appear, plain or encoded, each on one line."""
    data = secret.encode()
    yield from (line.strip() for line in plain(secret).splitlines())
    yield from (json.dumps(secret)[1:-1], quote(secret), quote(secret, ""), quote_plus(secret))
    yield data.hex()
    yield from (line for line in base64.encodebytes(data).decode().split() if len(line) > 8)
    # Inside longer text, such as `user:secret`, only whole groups of three bytes encode the same.
    for start in range(3):
        middle = data[start : len(data) - (len(data) - start) % 3]
        if len(middle) >= 6:
            yield from (
                base64.b64encode(middle).decode(),
                base64.urlsafe_b64encode(middle).decode(),
            )
