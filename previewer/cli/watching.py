"""The edit loop: a deploy for each save."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import watchfiles

from previewer.cli.checkout import Checkout
from previewer.cli.client import Json
from previewer.cli.output import print_error, print_preview, say
from previewer.common.errors import Forbidden, PreviewerError, Unauthorized, Unavailable

# A burst of saves ends after QUIET_MS without a change, or after BURST_MS at the latest.
QUIET_MS, BURST_MS = 30, 500


def deploy_each_save(
    checkout: Checkout, scratch: Path, deploy: Callable[[], Json], as_json: bool
) -> None:
    """Deploy the checkout after each save, until interrupted.

    What is saved during a deploy goes into one more, after it.
    """
    tried, shown, omission = None, False, None
    for _ in itertools.chain([None], _saves(checkout.root)):
        began = time.monotonic()
        try:
            checkout.include_changes(scratch)
            if checkout.omission and checkout.omission != omission:
                say(omission := checkout.omission)
            if checkout.sha == tried:
                continue
            tried = checkout.sha
            preview = deploy()
        except (Unauthorized, Forbidden):
            raise
        except PreviewerError as error:
            print_error(error)
            # The files were not at fault, so saving them as they are may try again.
            tried = None if isinstance(error, Unavailable) else tried
        else:
            if as_json or not shown:
                print_preview(preview, as_json)
            shown = True
            say(f"Deployed to {preview['url']} in {time.monotonic() - began:.1f} s.")
        say("Watching for changes, until Ctrl-C.")


def _saves(root: Path) -> Iterator[None]:
    """Yield after each burst of saves, and once at first for saves before the watch began."""
    batches = watchfiles.watch(
        root,
        watch_filter=lambda _, path: ".git" not in Path(path).relative_to(root).parts,
        step=QUIET_MS,
        debounce=BURST_MS,
        rust_timeout=BURST_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        for count, changes in enumerate(batches):
            if changes or count == 0:
                yield
    except OSError as error:
        hint = "On Linux, raise the sysctl fs.inotify.max_user_watches."
        raise PreviewerError(f"{root} cannot be watched: {error}.", hint) from error
