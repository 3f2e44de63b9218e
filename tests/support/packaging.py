"""Installing previewer as a user would, outside the checkout."""

import subprocess
import sys
from pathlib import Path

from previewer.admin.wheel import CONSTRAINTS

ROOT = Path(__file__).parents[2]


def install(folder, requirement):
    """Returns the `previewer` program of a new virtual environment."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--quiet"]
    subprocess.run([*pip, "--no-compile", "-c", CONSTRAINTS, requirement], check=True)
    return folder / "bin" / "previewer"
