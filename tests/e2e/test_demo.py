"""The demo, from a built wheel."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import Cli
from tests.support.host import everything_running
from tests.support.packaging import ROOT, install

pytestmark = pytest.mark.alone


@pytest.fixture(scope="module")
def previewer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build")
    shutil.copytree(ROOT, folder / "source", ignore=ignored)
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, folder / "source"]
    subprocess.run(build, check=True, capture_output=True)
    return install(folder / "venv", next(folder.glob("*.whl")))


def leftovers():
    return everything_running(), set(Path("/var/tmp").glob("previewer-demo-*"))


def test_the_demo_plays_through_and_leaves_nothing(previewer, tmp_path):
    before = leftovers()
    demo = subprocess.run(
        [previewer, "demo", "--once"], cwd=tmp_path, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "ok the previous commit serves every entry" in demo.stdout
    assert leftovers() == before


def test_ctrl_c_during_a_deploy_leaves_nothing(previewer, tmp_path):
    before = leftovers()
    with subprocess.Popen([previewer, "demo"], cwd=tmp_path, stdout=subprocess.PIPE) as demo:
        assert any(b"send the commit" in line for line in demo.stdout)
        demo.send_signal(signal.SIGINT)
        assert b"Cleaning up" in demo.stdout.read()
    assert leftovers() == before


def test_the_demo_plays_through_on_a_real_gitea(tmp_path):
    said = Cli({}, tmp_path)("demo", "--once", "--forge", "gitea", "--runtime", "gvisor").stdout
    assert "ok one comment brings them back" in said and "Nothing is left running" in said
