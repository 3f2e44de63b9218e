"""The words in the names of tables and columns. Pure."""

import re

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words_of(name: str) -> list[str]:
    """Return a name's words in lower case, so that `userID` has those of `user_id`."""
    return [each.lower() for each in _WORD.findall(name)]
