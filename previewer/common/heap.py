"""Keeping a long-lived process's collections of garbage short and rare."""

import gc

# Collections of the middle generation for each of all three. Python's own number is 10.
_FULL_EVERY = 100


def tune_collector() -> None:
    """Exempt all that exists now from collections, and make full ones rarer. Call it at the start.

    Otherwise each list of thousands of records has every module and every cache visited again.
    """
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], _FULL_EVERY)
