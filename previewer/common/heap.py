"""Keeping a long-lived process's collections of garbage short."""

import gc


def exempt_loaded_code() -> None:
    """Leave all that exists now out of later collections. Call it once a program has started.

    Listing thousands of records sets off a full collection, which would visit every module again.
    """
    gc.freeze()
