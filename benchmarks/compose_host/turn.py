"""One preview's life under Compose. It runs beside dockerd, and prints its times as JSON."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

URL = "http://127.0.0.1:8001/"
PATIENCE = 60  # seconds


def compose(folder, *arguments, **variables):
    line = ["docker", "compose", *arguments]
    done = subprocess.run(
        line, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def shows(version):
    with suppress(OSError), urlopen(URL, timeout=PATIENCE) as response:
        page = response.read().decode()
        return version in page and "Product 0" in page
    return False


def deploy(folder, change, *arguments, **variables):
    """Return the seconds until `compose up` ends, and until a page shows the change."""
    version, files = change
    for name, text in files.items():
        (folder / name).write_text(text)
    started = time.monotonic()
    compose(folder, "up", "--build", "--detach", *arguments, **variables)
    up = time.monotonic() - started
    while not shows(version):
        if time.monotonic() - started > up + PATIENCE:
            sys.exit(f"The app showed no page in {PATIENCE} s.\n{compose(folder, 'logs')}")
        time.sleep(0.02)
    return {"up": up, "page": time.monotonic() - started}


def main(first, second):
    with tempfile.TemporaryDirectory(dir=Path.home()) as parent:
        # The folder names the project, so its network, volume and image are new too.
        folder = Path(parent, first[0].rstrip("."))
        shutil.copytree(Path(__file__).parent, folder, ignore=shutil.ignore_patterns(".git"))
        try:
            opened = deploy(folder, first, SEED="yes")
            # Without --no-deps, Compose takes half a second to see that the database is healthy.
            pushed = deploy(folder, second, "--no-deps", "web")
        finally:
            compose(folder, "down", "--volumes")
    print(json.dumps({"open": opened, "push": pushed}))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
