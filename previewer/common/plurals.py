"""Counts in sentences."""


def counted(count: int, noun: str) -> str:
    """Return the count and its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
