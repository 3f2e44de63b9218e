import subprocess

from tests.support.packaging import ROOT, install


def test_the_demo_passes_when_installed_from_a_git_url(tmp_path):
    previewer = install(tmp_path / "venv", f"git+{ROOT.as_uri()}")
    demo = subprocess.run(
        [previewer, "demo", "--once"], cwd=tmp_path, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
