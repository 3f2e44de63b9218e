"""`python -m previewer.node.images CACHE_DIR` does the first stage of every image's build.

It imports only the standard library, so `scripts/bootstrap` runs it while pip installs the rest.
"""

import sys
from pathlib import Path

from previewer.node.images.builder import prepare
from previewer.node.images.recipes import find_recipe

prepare(Path(sys.argv[1]), lambda _: None, find_recipe())
