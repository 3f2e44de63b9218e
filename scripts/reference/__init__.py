"""The parts of the manual that come from the code. `python -m scripts.reference` rewrites them."""

import json
from pathlib import Path

from previewer.common.config.schema import project_schema
from scripts.reference import (
    api,
    commands,
    configuration,
    integrations,
    metrics,
    migrations,
    sizes,
    stacks,
)

DOCS = Path(__file__).parents[2] / "docs"
MARK = "<!-- The rest of this page is written by `python -m scripts.reference`. -->\n"


def generated():
    """Return each file, with the text that it should have."""
    keys = DOCS / "reference/configuration.md"
    files = {
        keys: configuration.rewrite(keys.read_text()),
        DOCS / "previewer.schema.json": json.dumps(project_schema(), indent=2) + "\n",
    }
    for part in (commands, api, stacks, migrations, integrations, sizes, metrics):
        page = DOCS / f"reference/{part.__name__.rpartition('.')[2]}.md"
        files[page] = page.read_text().partition(MARK)[0] + "\n".join([MARK, *part.blocks()])
    return files
