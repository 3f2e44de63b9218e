import subprocess
import sys

import pytest

from tests.support.packaging import ROOT, install


def git_url(_):
    return f"git+{ROOT.as_uri()}"


def wheel(folder):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder]
    subprocess.run([*build, git_url(folder)], check=True)
    return next(folder.glob("previewer-*.whl"))


@pytest.mark.parametrize("source", [git_url, wheel])
def test_the_demo_passes_when_installed_outside_the_checkout(tmp_path, source):
    previewer = install(tmp_path / "venv", source(tmp_path))
    demo = subprocess.run(
        [previewer, "demo", "--once"], cwd=tmp_path, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
