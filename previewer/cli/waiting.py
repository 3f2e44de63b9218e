"""Saying what a command waits for, and how long it has waited."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from previewer.cli.output import say
from previewer.common.errors import PreviewerError
from previewer.common.terminal import plain

# The first message comes after this much silence, and the others at the longer interval.
FIRST_SECONDS, REPEAT_SECONDS = 5.0, 15.0


@contextmanager
def waiting(describe: Callable[[], str]) -> Iterator[Callable[[], None]]:
    """Print what the block waits for whenever it has been silent for a while.

    Yield a function to call when there has been other output.
    """
    ended, last_output = threading.Event(), time.monotonic()
    began = last_output

    def note_output() -> None:
        nonlocal last_output
        last_output = time.monotonic()

    def speak() -> None:
        pause = FIRST_SECONDS
        while not ended.wait(pause):
            if (pause := last_output + FIRST_SECONDS - time.monotonic()) > 0:
                continue
            pause = REPEAT_SECONDS
            # The command itself will meet the same error, and report it.
            with suppress(PreviewerError):
                what = plain(describe())
                if not ended.is_set():
                    say(f"Waiting for {what} ({time.monotonic() - began:.0f} s so far).")

    threading.Thread(target=speak, daemon=True).start()
    try:
        yield note_output
    finally:
        ended.set()


def awaited(preview: dict[str, Any], otherwise: str) -> str:
    """Return what keeps the preview busy, or `otherwise` if nothing does."""
    name, deploy = preview["name"], preview["deploy"]
    if deploy and deploy["status"] == "running":
        step = next((each["name"] for each in deploy["steps"] if each["status"] == "running"), None)
        return f"the deploy of {name}" + (f', which is at the step "{step}"' if step else "")
    if masking := preview["masking"]:
        return f"the dump to be masked: {masking}"
    return otherwise if preview["settled"] else f"the turn of {name} to deploy"
