import re
from pathlib import Path

import previewer


def test_nothing_in_the_server_outside_forges_names_a_code_host():
    root = Path(previewer.__file__).parent / "server"
    files = (each for kind in ("py", "j2", "html", "js") for each in root.rglob(f"*.{kind}"))
    naming = {
        each.relative_to(root).as_posix()
        for each in files
        if root / "forges" not in each.parents and re.search("(?i)github|gitea", each.read_text())
    }
    # A stored prefix, and the user agent of a proxy for images.
    assert naming == {"model/origin.py", "gateway/crawlers.py"}
