"""The stacks that `init` knows, from the docstrings of their modules."""

import sys

from previewer.cli.init.stacks import STACKS
from scripts.reference.tables import table


def blocks():
    rows = [
        (f"`{name}`", sys.modules[inspect.__module__].__doc__) for name, inspect in STACKS.items()
    ]
    yield table(("`--stack`", "Recognises"), *sorted(rows))
